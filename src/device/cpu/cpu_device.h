#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/device.h"

namespace outboard::cpu {

struct Options {
  int threads = 0;  ///< 0: one for each core.
  /// Run nothing but the reference kernels, unfused: the oracle for everything faster.
  bool reference = false;
  std::string instruction_set;  ///< One of instruction_sets(); empty for the best.
};

DeviceInfo describe();
/// Those that this processor has and the fast kernels were compiled for, best first.
std::vector<std::string> instruction_sets();

/// Its streams do their work on the calling thread, helped by the device's pool.
std::unique_ptr<Device> open_device(const Options& options = {});

}  // namespace outboard::cpu
