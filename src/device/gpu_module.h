// GPU support is a library loaded at run time, so that one binary starts on any machine.
#pragma once

#include <memory>

#include "device/device.h"

namespace outboard {

/// What a GPU module offers. Its calls throw device_failure with the driver's reason.
class GpuModule {
 public:
  virtual ~GpuModule() = default;
  /// At least one.
  virtual std::vector<DeviceInfo> list() = 0;
  virtual std::unique_ptr<Device> open(int index) = 0;
};

/// A module exports this as `outboard_gpu_module`. The interface is C++ and changes freely, so the
/// module returns null to any version but its own.
using GpuModuleEntry = GpuModule*(const char* version);

/// Loads the module from beside this program or library. Throws device_failure, saying why not.
GpuModule& gpu_module();

}  // namespace outboard
