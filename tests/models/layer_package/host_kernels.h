#pragma once

#include <map>
#include <vector>

#include "device/native_code.h"
#include "layer_package/parameters.h"

namespace outboard::layer_package {

/// The example kernels' own source, run on the host with one thread to a block.
class HostKernels {
 public:
  /// `in_steps` names the layer that has post steps.
  explicit HostKernels(std::string in_steps) : in_steps_(std::move(in_steps)) {}

  void run(const NativeLaunch& launch, const example::Arguments& arguments);

 private:
  std::string in_steps_;
  std::map<const uint16_t*, std::vector<float>> prepared_;
};

}  // namespace outboard::layer_package
