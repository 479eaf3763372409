#include "device/local_devices.h"

#include <charconv>

#include "device/cpu/cpu_device.h"
#include "device/gpu_module.h"

namespace outboard {
namespace {

int gpu_index(std::string_view name) {
  if (name == "gpu") return 0;
  const std::string_view digits = name.substr(name.find(':') + 1);
  int index = -1;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
  require(error == std::errc() && end == digits.end() && index >= 0,
          "'{}' is not a device: a GPU is named gpu or gpu:N", name);
  return index;
}

}  // namespace

bool is_local_device_name(std::string_view name) {
  return name == "auto" || name == "cpu" || name == "gpu" || name.starts_with("gpu:");
}

OpenedDevice open_local_device(std::string_view name) {
  require(is_local_device_name(name), "'{}' is not a local device: use auto, cpu, gpu or gpu:N",
          name);
  if (name == "cpu") return {cpu::open_device()};
  const int index = name == "auto" ? 0 : gpu_index(name);
  try {
    return {open_gpu(index)};
  } catch (const Error& error) {
    if (name != "auto") fail(error.code(), "cannot use {}: {}", name, error.what());
    return {cpu::open_device(), error.what()};
  }
}

LocalDevices list_local_devices() {
  LocalDevices found;
  try {
    found.devices = list_gpus();
  } catch (const Error& error) {
    found.note = error.what();
  }
  found.devices.push_back(cpu::describe());
  return found;
}

}  // namespace outboard
