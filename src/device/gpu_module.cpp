#include "device/gpu_module.h"

#include <dlfcn.h>

#include <array>
#include <filesystem>
#include <utility>

#include "base/log.h"
#include "base/paths.h"
#include "base/version.h"

namespace outboard {
namespace {

constexpr std::array kModuleFiles = {"liboutboard-cuda.so", "liboutboard-hip.so"};

GpuModule& load_module(const std::filesystem::path& path) {
  // Never closed: the GPU runtime keeps threads of its own.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "outboard_gpu_module") : nullptr;
  if (entry == nullptr) fail(ErrorCode::device_failure, "cannot load GPU support: {}", dlerror());
  GpuModule* module = reinterpret_cast<GpuModuleEntry*>(entry)(version());
  if (module == nullptr) {
    fail(ErrorCode::device_failure, "{} does not belong to Outboard {}", path.string(), version());
  }
  return *module;
}

struct Gpu {
  GpuModule* module;
  int index;
};

// Stops at the module that has GPU `last`, so that no driver is started without need.
std::vector<Gpu> find_gpus(size_t last) {
  std::vector<Gpu> gpus;
  std::string reasons;
  for (const char* file : kModuleFiles) {
    const std::filesystem::path path = library_folder() / file;
    if (gpus.size() > last || !std::filesystem::exists(path)) continue;
    try {
      GpuModule& module = load_module(path);
      for (int index = 0, count = module.count(); index < count; ++index)
        gpus.push_back({&module, index});
    } catch (const Error& error) {
      log::debug("{} has no GPU: {}", file, error.what());
      reasons += fmt::format("{}{}", reasons.empty() ? "" : "; ", error.what());
    }
  }
  if (!gpus.empty()) return gpus;
  if (!reasons.empty()) fail(ErrorCode::device_failure, "{}", reasons);
  fail(ErrorCode::device_failure,
       "this build has no GPU support ({} has neither {} nor {}; build with the CUDA toolkit or "
       "ROCm installed)",
       library_folder().string(), kModuleFiles[0], kModuleFiles[1]);
}

}  // namespace

std::vector<DeviceInfo> list_gpus() {
  std::vector<DeviceInfo> devices;
  for (const Gpu& gpu : find_gpus(SIZE_MAX))
    devices.push_back(gpu.module->describe(gpu.index, static_cast<int>(devices.size())));
  return devices;
}

std::unique_ptr<Device> open_gpu(int number) {
  const std::vector<Gpu> gpus = find_gpus(number);
  if (std::cmp_greater_equal(number, gpus.size()))
    fail(ErrorCode::device_failure, "this machine's GPUs are numbered 0 to {}", gpus.size() - 1);
  return gpus[number].module->open(gpus[number].index, number);
}

}  // namespace outboard
