#include "device/gpu/runtime/gpu_native_code.h"

#include "device/gpu/runtime/gpu_stream.h"
#include "device/gpu/runtime/module_api.h"

namespace outboard::gpu {
namespace {

const ModuleApi& module_api() {
  static const ModuleApi api;
  return api;
}

class GpuCodeObject final : public CodeObject {
 public:
  GpuCodeObject(GpuDevice& device, int index, std::span<const std::byte> image)
      : device_(device), index_(index) {
    device.select();
    api_.check(api_.load(&module_, image.data()), "to load the code");
  }
  GpuCodeObject(const GpuCodeObject&) = delete;
  GpuCodeObject& operator=(const GpuCodeObject&) = delete;
  ~GpuCodeObject() override {
    if (cudaSetDevice(index_) == cudaSuccess) api_.unload(module_);
  }

  NativeKernel find(const std::string& name) override {
    device_.select();
    ModuleApi::Function function = nullptr;
    api_.check(api_.function(&function, module_, name.c_str()), "to find " + name);
    int threads = 0;
    api_.check(api_.attribute(&threads, ModuleApi::kMostThreads, function), "to describe " + name);
    return {function, static_cast<uint32_t>(threads)};
  }

 private:
  const ModuleApi& api_ = module_api();
  GpuDevice& device_;
  int index_;
  ModuleApi::Module module_ = nullptr;
};

class GpuRecording final : public Recording {
 public:
  GpuRecording(GpuStream& stream, OwnedRecording recording)
      : stream_(stream), recording_(std::move(recording)) {
    ModuleApi::upload(recording_.get(), stream.begin_work());  // Or the first replay would.
  }

  void replay() override {
    check(cudaGraphLaunch(recording_.get(), stream_.begin_work()), "to replay a graph");
  }

 private:
  GpuStream& stream_;
  OwnedRecording recording_;
};

// The argument goes with its length, so the driver reads no further whatever the kernel expects.
void launch_native(cudaStream_t stream, std::span<const NativeLaunch> launches) {
  const ModuleApi& api = module_api();
  for (const NativeLaunch& launch : launches) {
    size_t bytes = launch.argument.size();
    auto list = ModuleApi::argument_list(const_cast<std::byte*>(launch.argument.data()), &bytes);
    api.check(api.launch(static_cast<ModuleApi::Function>(launch.kernel.handle), launch.grid.x,
                         launch.grid.y, launch.grid.z, launch.block.x, launch.block.y,
                         launch.block.z, 0, stream, nullptr, list.data()),
              fmt::format("to launch {} with an argument of {} bytes", launch.name,
                          launch.argument.size()));
  }
}

}  // namespace

std::string GpuNativeCode::target() const {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index_), "to describe itself");
  return ModuleApi::target(properties);
}

std::unique_ptr<CodeObject> GpuNativeCode::load(std::span<const std::byte> image) {
  return std::make_unique<GpuCodeObject>(device_, index_, image);
}

void GpuNativeCode::launch(Stream& stream, std::span<const NativeLaunch> launches) {
  launch_native(dynamic_cast<GpuStream&>(stream).begin_work(), launches);
}

std::unique_ptr<Recording> GpuNativeCode::record(Stream& stream,
                                                 std::span<const NativeLaunch> launches) {
  auto& ours = dynamic_cast<GpuStream&>(stream);
  cudaStream_t handle = ours.begin_work();
  return std::make_unique<GpuRecording>(
      ours, record_graph(handle, [&] { launch_native(handle, launches); }));
}

}  // namespace outboard::gpu
