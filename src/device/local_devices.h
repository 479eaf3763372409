// The devices of this machine, by the names that users give them.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "device/device.h"

namespace outboard {

/// Whether this is `auto`, `cpu`, `gpu` or `gpu:...`, and so not a server's address.
bool is_local_device_name(std::string_view name);

struct OpenedDevice {
  std::unique_ptr<Device> device;
  std::string note;  ///< Why `auto` chose the CPU; otherwise empty.
};

/// Throws device_failure if a GPU was asked for and cannot be had.
OpenedDevice open_local_device(std::string_view name);

struct LocalDevices {
  std::vector<DeviceInfo> devices;  ///< GPUs, then the CPU.
  std::string note;                 ///< Why there is no GPU; otherwise empty.
};

LocalDevices list_local_devices();

}  // namespace outboard
