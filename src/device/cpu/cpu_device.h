#pragma once

#include <memory>

#include "device/device.h"

namespace outboard::cpu {

struct Options {
  int threads = 0;  ///< 0: one for each core.
  /// Run nothing but the reference kernels, unfused: the oracle for everything faster.
  bool reference = false;
};

DeviceInfo describe();

/// Its streams do their work on the calling thread, helped by the device's pool.
std::unique_ptr<Device> open_device(const Options& options = {});

}  // namespace outboard::cpu
