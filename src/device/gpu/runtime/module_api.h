// The calls that load and launch code objects. CUDA has them in its driver, which the module does
// not link, so that it loads on any machine. HIP has them in its runtime.
#pragma once

#include <array>
#include <string>

#include "device/gpu/runtime/api.h"

#ifndef __HIP_PLATFORM_AMD__
#include <cuda.h>

#include "device/gpu/runtime/blas.h"
#endif

namespace outboard::gpu {

#ifdef __HIP_PLATFORM_AMD__

struct ModuleApi {
  using Module = hipModule_t;
  using Function = hipFunction_t;
  static constexpr auto kMostThreads = HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;

  decltype(&hipModuleLoadData) load = hipModuleLoadData;
  decltype(&hipModuleUnload) unload = hipModuleUnload;
  decltype(&hipModuleGetFunction) function = hipModuleGetFunction;
  decltype(&hipFuncGetAttribute) attribute = hipFuncGetAttribute;
  decltype(&hipModuleLaunchKernel) launch = hipModuleLaunchKernel;

  static std::array<void*, 5> argument_list(void* bytes, size_t* count) {
    return {HIP_LAUNCH_PARAM_BUFFER_POINTER, bytes, HIP_LAUNCH_PARAM_BUFFER_SIZE, count,
            HIP_LAUNCH_PARAM_END};
  }
  static std::string target(const cudaDeviceProp& properties) { return hip_target(properties); }
  static void upload(cudaGraphExec_t /*recording*/, cudaStream_t /*stream*/) {}  // Not in ROCm 5.
  void check(hipError_t status, const std::string& doing) const {
    gpu::check(status, doing.c_str());
  }
};

#else

struct ModuleApi {
  using Module = CUmodule;
  using Function = CUfunction;
  static constexpr auto kMostThreads = CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;

  decltype(&cuModuleLoadData) load = nullptr;
  decltype(&cuModuleUnload) unload = nullptr;
  decltype(&cuModuleGetFunction) function = nullptr;
  decltype(&cuFuncGetAttribute) attribute = nullptr;
  decltype(&cuLaunchKernel) launch = nullptr;
  decltype(&cuGetErrorString) explain = nullptr;

  ModuleApi() {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (driver == nullptr) fail(ErrorCode::device_failure, "{}", dlerror());
    find_function(driver, "cuModuleLoadData", load);
    find_function(driver, "cuModuleUnload", unload);
    find_function(driver, "cuModuleGetFunction", function);
    find_function(driver, "cuFuncGetAttribute", attribute);
    find_function(driver, "cuLaunchKernel", launch);
    find_function(driver, "cuGetErrorString", explain);
  }

  static std::array<void*, 5> argument_list(void* bytes, size_t* count) {
    return {CU_LAUNCH_PARAM_BUFFER_POINTER, bytes, CU_LAUNCH_PARAM_BUFFER_SIZE, count,
            CU_LAUNCH_PARAM_END};
  }
  static std::string target(const cudaDeviceProp& properties) {
    return fmt::format("sm_{}{}", properties.major, properties.minor);
  }
  static void upload(cudaGraphExec_t recording, cudaStream_t stream) {
    gpu::check(cudaGraphUpload(recording, stream), "to record a graph");
  }
  void check(CUresult status, const std::string& doing) const {
    if (status == CUDA_SUCCESS) return;
    const char* reason = nullptr;
    explain(status, &reason);
    fail(status == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::device_failure,
         "the GPU failed {}: {}", doing, reason != nullptr ? reason : "no reason is known");
  }
};

#endif

}  // namespace outboard::gpu
