#include <string_view>

#include "base/version.h"
#include "device/gpu/runtime/gpu_device.h"
#include "device/gpu/runtime/vendor.h"
#include "device/gpu_module.h"

namespace outboard::gpu {
namespace {

class Module final : public GpuModule {
 public:
  int count() override { return vendor::device_count(); }
  DeviceInfo describe(int index, int number) override { return gpu::describe(index, number); }
  std::unique_ptr<Device> open(int index, int number) override {
    return std::make_unique<GpuDevice>(index, number);
  }
};

}  // namespace
}  // namespace outboard::gpu

extern "C" __attribute__((visibility("default"))) outboard::GpuModule* outboard_gpu_module(
    const char* version) {
  static outboard::gpu::Module module;
  return std::string_view(version) == outboard::version() ? &module : nullptr;
}
