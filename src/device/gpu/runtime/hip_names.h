// The runtime is written with CUDA's names. HIP has the same calls under others.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstring>
#include <string>

// NOLINTBEGIN(readability-identifier-naming)
#define cudaDestroyExternalMemory hipDestroyExternalMemory
#define cudaDestroyExternalSemaphore hipDestroyExternalSemaphore
#define cudaDeviceGetStreamPriorityRange hipDeviceGetStreamPriorityRange
#define cudaDeviceProp hipDeviceProp_t
#define cudaDeviceReset hipDeviceReset
#define cudaErrorMemoryAllocation hipErrorOutOfMemory
#define cudaErrorNotReady hipErrorNotReady
#define cudaError_t hipError_t
#define cudaEventCreateWithFlags hipEventCreateWithFlags
#define cudaEventDefault hipEventDefault
#define cudaEventDestroy hipEventDestroy
#define cudaEventDisableTiming hipEventDisableTiming
#define cudaEventElapsedTime hipEventElapsedTime
#define cudaEventQuery hipEventQuery
#define cudaEventRecord hipEventRecord
#define cudaEvent_t hipEvent_t
#define cudaExternalMemoryBufferDesc hipExternalMemoryBufferDesc
#define cudaExternalMemoryDedicated 1U
#define cudaExternalMemoryGetMappedBuffer hipExternalMemoryGetMappedBuffer
#define cudaExternalMemoryHandleDesc hipExternalMemoryHandleDesc
#define cudaExternalMemoryHandleTypeOpaqueFd hipExternalMemoryHandleTypeOpaqueFd
#define cudaExternalMemory_t hipExternalMemory_t
#define cudaExternalSemaphoreHandleDesc hipExternalSemaphoreHandleDesc
#define cudaExternalSemaphoreHandleType hipExternalSemaphoreHandleType
#define cudaExternalSemaphoreSignalParams hipExternalSemaphoreSignalParams
#define cudaExternalSemaphoreWaitParams hipExternalSemaphoreWaitParams
#define cudaExternalSemaphore_t hipExternalSemaphore_t
#define cudaFree hipFree
#define cudaFreeAsync hipFreeAsync
#define cudaFreeHost hipHostFree
#define cudaGetDeviceProperties hipGetDeviceProperties
#define cudaGetErrorString hipGetErrorString
#define cudaGetLastError hipGetLastError
#define cudaGraphDestroy hipGraphDestroy
#define cudaGraphExecDestroy hipGraphExecDestroy
#define cudaGraphExec_t hipGraphExec_t
#define cudaGraphInstantiateWithFlags hipGraphInstantiateWithFlags
#define cudaGraphLaunch hipGraphLaunch
#define cudaGraph_t hipGraph_t
#define cudaHostAlloc hipHostMalloc
#define cudaHostAllocMapped (hipHostMallocMapped | hipHostMallocCoherent)
#define cudaHostAllocPortable hipHostMallocPortable
#define cudaImportExternalMemory hipImportExternalMemory
#define cudaImportExternalSemaphore hipImportExternalSemaphore
#define cudaMalloc hipMalloc
#define cudaMallocFromPoolAsync hipMallocFromPoolAsync
#define cudaMemGetInfo hipMemGetInfo
#define cudaMemPoolDestroy hipMemPoolDestroy
#define cudaMemPool_t hipMemPool_t
#define cudaMemcpyAsync hipMemcpyAsync
#define cudaMemcpyDeviceToDevice hipMemcpyDeviceToDevice
#define cudaMemcpyDeviceToHost hipMemcpyDeviceToHost
#define cudaMemcpyHostToDevice hipMemcpyHostToDevice
#define cudaMemsetAsync hipMemsetAsync
#define cudaSetDevice hipSetDevice
#define cudaSignalExternalSemaphoresAsync hipSignalExternalSemaphoresAsync
#define cudaStreamBeginCapture hipStreamBeginCapture
#define cudaStreamCaptureModeRelaxed hipStreamCaptureModeRelaxed
#define cudaStreamCreateWithPriority hipStreamCreateWithPriority
#define cudaStreamDestroy hipStreamDestroy
#define cudaStreamEndCapture hipStreamEndCapture
#define cudaStreamNonBlocking hipStreamNonBlocking
#define cudaStreamSynchronize hipStreamSynchronize
#define cudaStreamWaitEvent hipStreamWaitEvent
#define cudaStream_t hipStream_t
#define cudaSuccess hipSuccess
#define cudaWaitExternalSemaphoresAsync hipWaitExternalSemaphoresAsync
// NOLINTEND(readability-identifier-naming)

namespace outboard::gpu {

/// "gfx90a", of "gfx90a:sramecc+:xnack-".
inline std::string hip_target(const hipDeviceProp_t& properties) {
  return {properties.gcnArchName, std::strcspn(properties.gcnArchName, ":")};
}

}  // namespace outboard::gpu
