// NVIDIA's half of platform.cuh. With OUTBOARD_GPU_EMULATE_AMD it offers no more than the plainest
// AMD card does, so that the code which such a card runs can be tested on an NVIDIA one.
#pragma once

#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>

#define OUTBOARD_DEVICE __device__ __forceinline__
#define OUTBOARD_ARGUMENTS const __grid_constant__
// For a function off the usual path of a kernel that holds many registers.
#define OUTBOARD_RARELY_CALLED static __device__ __noinline__
// For a large lambda, whose captures would go to memory if it were called. nvcc needs no telling.
#define OUTBOARD_INLINED
// The most threads in a block, and the blocks that should fit on a multiprocessor together.
#define OUTBOARD_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)

#if !defined(OUTBOARD_GPU_EMULATE_AMD)
#define OUTBOARD_GPU_PTX
#if __CUDA_ARCH__ >= 800
#define OUTBOARD_GPU_ASYNC_COPIES
#endif
#endif

namespace outboard::gpu {

/// A kernel's first argument, in a form that can be indexed at run time without being copied.
template <typename Arguments>
OUTBOARD_DEVICE const Arguments& in_place(const Arguments& arguments) {
  return arguments;
}

OUTBOARD_DEVICE void sync_team() { __syncwarp(); }

/// Has the sums computed by this point, where a compiler would overlap so many steps that it ran
/// out of registers.
OUTBOARD_DEVICE void settle(float (& /*sums*/)[4]) {}

/// The value of one lane of this team. The whole team takes part.
template <typename T>
OUTBOARD_DEVICE T from_lane(T value, int lane) {
  return __shfl_sync(~0U, value, lane);
}

template <typename T>
OUTBOARD_DEVICE T shuffle_xor(T value, int lanes) {
  return __shfl_xor_sync(~0U, value, lanes);
}

/// Atomically; `highest` is followed by zero. Returns the old count.
OUTBOARD_DEVICE unsigned increment_wrapping(unsigned* counter, unsigned highest) {
  return atomicInc(counter, highest);
}

/// Orders this thread's accesses, and those that it has synchronised with, for the whole GPU.
OUTBOARD_DEVICE void fence_device() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

/// Reads what another block of this kernel wrote, past the first-level cache.
template <typename T>
OUTBOARD_DEVICE T load_from_peer(const T* address) {
  return __ldcg(address);
}

OUTBOARD_DEVICE std::byte* dynamic_shared_memory() {
  extern __shared__ __align__(128) std::byte memory[];
  return memory;
}

OUTBOARD_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

OUTBOARD_DEVICE uint64_t clock_nanoseconds() {
  uint64_t nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

}  // namespace outboard::gpu
