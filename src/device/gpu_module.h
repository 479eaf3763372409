// GPU support is a library for each vendor, loaded at run time, so that one binary starts on any
// machine.
#pragma once

#include <memory>

#include "device/device.h"

namespace outboard {

/// What a GPU module offers. Its calls throw device_failure with the driver's reason.
class GpuModule {
 public:
  virtual ~GpuModule() = default;
  /// At least one.
  virtual int count() = 0;
  /// `index` counts this module's GPUs, and `number` is the N of the name gpu:N.
  virtual DeviceInfo describe(int index, int number) = 0;
  virtual std::unique_ptr<Device> open(int index, int number) = 0;
};

/// A module exports this as `outboard_gpu_module`. The interface is C++ and changes freely, so the
/// module returns null to any version but its own.
using GpuModuleEntry = GpuModule*(const char* version);

// These load the modules from beside this program or library, and number NVIDIA's GPUs before
// AMD's. They throw device_failure, with each module's reason for having none.

/// At least one.
std::vector<DeviceInfo> list_gpus();
std::unique_ptr<Device> open_gpu(int number);

}  // namespace outboard
