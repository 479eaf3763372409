// What CUDA and HIP do differently, beyond names. A module has vendor_cuda.cpp or vendor_hip.cpp.
#pragma once

#include "device/device_info.h"
#include "device/gpu/kernels/launch.h"
#include "device/gpu/runtime/api.h"

namespace outboard::gpu::vendor {

DeviceKind kind();
/// At least one. Throws device_failure, saying what is missing.
int device_count();

// The rest concern the calling thread's GPU.

/// Throws device_failure if this build cannot run on the card.
Capabilities capabilities_of(const cudaDeviceProp& properties);
/// Null where memory must be allocated without one.
OwnedPool make_pool(int index);
/// Loads a kernel and raises its limits.
void prepare_kernel(const void* kernel, const Capabilities& capabilities);
int64_t max_blocks(int threads);
/// `early` needs Capabilities::dependent_launch.
void launch_kernel(const Launch& launch, void** arguments, cudaStream_t stream, bool early);

}  // namespace outboard::gpu::vendor
