#include "device/gpu/runtime/gpu_device.h"

#include "base/environment.h"
#include "base/text.h"
#include "device/gpu/kernels/move.h"
#include "device/gpu/kernels/pack.h"
#include "device/gpu/lowering/lowering.h"
#include "device/gpu/runtime/gpu_stream.h"

namespace outboard::gpu {
namespace {

// With OUTBOARD_GPU_PORTABLE: the 99 KiB that most gaming cards give a block, or if the variable is
// 64, the 64 KiB that Turing does.
int portable_shared_bytes() {
  const char* value = std::getenv("OUTBOARD_GPU_PORTABLE");
  return (value != nullptr && std::string_view(value) == "64" ? 64 : 99) * 1024;
}

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "to describe itself");
  return properties;
}

// Code for an older generation runs on a newer card too, but lacks the newer instructions.
int compiled_generation(const Capabilities& capabilities) {
  Launches any(capabilities);
  add_small_writes(any, {});
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, any.list()[0].kernel),
        "to load this build's kernels (see OUTBOARD_CUDA_ARCHITECTURES)");
  return attributes.ptxVersion;
}

Capabilities capabilities_of(int index) {
  const cudaDeviceProp properties = properties_of(index);
  const int generation = properties.major * 10 + properties.minor;
  if (generation < 75) {
    fail(ErrorCode::device_failure,
         "{} has compute capability {}.{}, and Outboard needs 7.5 or more", properties.name,
         properties.major, properties.minor);
  }
  Capabilities capabilities{properties.multiProcessorCount,
                            static_cast<int>(properties.sharedMemPerBlockOptin)};
  if (environment_flag("OUTBOARD_GPU_PORTABLE") || compiled_generation(capabilities) < 90) {
    capabilities.block_shared_bytes =
        std::min(capabilities.block_shared_bytes, portable_shared_bytes());
  } else {
    capabilities.dependent_launch = true;
    capabilities.warpgroup_mma = generation == 90;
  }
  return capabilities;
}

}  // namespace

DeviceInfo describe(int index) {
  const cudaDeviceProp properties = properties_of(index);
  return complete_device_info(DeviceKind::cuda, fmt::format("gpu:{}", index), properties.name,
                              properties.totalGlobalMem);
}

GpuDevice::GpuDevice(int index) : index_(index), info_(describe(index)) {
  select();
  capabilities_ = capabilities_of(index);
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = index;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "to create a memory pool");
  pool_.reset(pool);
  pool_stream_ = make_stream(0);
}

void GpuDevice::select() const { check(cudaSetDevice(index_), "to start"); }

uint64_t GpuDevice::free_bytes() const {
  select();
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "to report its memory");
  return free;
}

Memory GpuDevice::allocate(uint64_t bytes) {
  select();
  void* memory = nullptr;
  const cudaError_t status =
      cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), pool_stream_.get());
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail(ErrorCode::out_of_memory, "cannot allocate {} on {}: {} are free", format_bytes(bytes),
         info_.name, format_bytes(free_bytes()));
  }
  check(status, "to allocate memory");
  Memory owned(static_cast<std::byte*>(memory), [this](std::byte* address) {
    cudaSetDevice(index_);
    cudaFreeAsync(address, pool_stream_.get());
    cudaStreamSynchronize(pool_stream_.get());  // Only now does the pool give memory back.
  });
  check(cudaStreamSynchronize(pool_stream_.get()), "to allocate memory");
  return owned;
}

std::unique_ptr<Stream> GpuDevice::create_stream(Priority priority) {
  select();
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "to report its priorities");
  return std::make_unique<GpuStream>(*this, priority == Priority::high ? greatest : least);
}

std::span<const Pattern> GpuDevice::patterns() const { return fusion_patterns(); }

uint64_t GpuDevice::packed_bytes(const Layout& layout) const { return gpu::packed_bytes(layout); }

void GpuDevice::admit(const Launches& launches) {
  const std::lock_guard lock(admitted_mutex_);
  for (const Launch& launch : launches.list()) {
    require(launch.geometry.blocks <= INT32_MAX, "a {} is too large for one launch", launch.name);
    if (launch.geometry.shared_bytes > capabilities_.block_shared_bytes) {
      fail(ErrorCode::unsupported, "a {} needs {} bytes of shared memory, and {} has {}",
           launch.name, launch.geometry.shared_bytes, info_.name, capabilities_.block_shared_bytes);
    }
    if (admitted_.contains(launch.kernel)) continue;
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, launch.kernel), "to load a kernel");
    const int dynamic_bytes =
        capabilities_.block_shared_bytes - static_cast<int>(attributes.sharedSizeBytes);
    check(cudaFuncSetAttribute(launch.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               dynamic_bytes),
          "to give a kernel shared memory");
    if (capabilities_.dependent_launch) {
      // Kernels overlap on a multiprocessor only if they divide its cache alike.
      check(cudaFuncSetAttribute(launch.kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                 cudaSharedmemCarveoutMaxShared),
            "to give a kernel shared memory");
    }
    admitted_.insert(launch.kernel);
  }
}

}  // namespace outboard::gpu
