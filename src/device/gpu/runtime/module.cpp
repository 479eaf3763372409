#include <string_view>

#include "base/version.h"
#include "device/gpu/runtime/gpu_device.h"
#include "device/gpu_module.h"

namespace outboard::gpu {
namespace {

int device_count() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) fail(ErrorCode::device_failure, "no NVIDIA driver is installed");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    fail(ErrorCode::device_failure,
         "the NVIDIA driver supports CUDA {}, and this build needs CUDA {}", driver / 1000,
         CUDART_VERSION / 1000);
  }
  if (status == cudaErrorNoDevice) fail(ErrorCode::device_failure, "no NVIDIA GPU was found");
  check(status, "to start");
  return count;
}

class CudaModule final : public GpuModule {
 public:
  std::vector<DeviceInfo> list() override {
    std::vector<DeviceInfo> devices(device_count());
    for (size_t index = 0; index < devices.size(); ++index)
      devices[index] = describe(static_cast<int>(index));
    return devices;
  }

  std::unique_ptr<Device> open(int index) override {
    if (const int count = device_count(); index >= count) {
      fail(ErrorCode::device_failure, "this machine's GPUs are numbered 0 to {}", count - 1);
    }
    return std::make_unique<GpuDevice>(index);
  }
};

}  // namespace
}  // namespace outboard::gpu

extern "C" __attribute__((visibility("default"))) outboard::GpuModule* outboard_gpu_module(
    const char* version) {
  static outboard::gpu::CudaModule module;
  return std::string_view(version) == outboard::version() ? &module : nullptr;
}
