#include "device/gpu_module.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/paths.h"
#include "base/version.h"

namespace outboard {
namespace {

GpuModule& load_module() {
  const std::filesystem::path path = library_folder() / "liboutboard-cuda.so";
  if (!std::filesystem::exists(path)) {
    fail(ErrorCode::device_failure,
         "this build has no GPU support ({} is missing; build with the CUDA toolkit installed)",
         path.string());
  }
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

}  // namespace

GpuModule& gpu_module() {
  static GpuModule& module = load_module();
  return module;
}

}  // namespace outboard
