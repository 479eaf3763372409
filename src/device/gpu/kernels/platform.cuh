// Everything that differs between GPU vendors and generations, except the matrix instructions.
#pragma once

#include "device/gpu/kernels/launch.h"
#include "tensor/float16.h"

#if defined(__NVCC__)
#include "device/gpu/kernels/vendor_cuda.cuh"
#else
#include "device/gpu/kernels/vendor_hip.cuh"
#endif

namespace outboard::gpu {

/// Threads that run in step and exchange values: a wave, or half of a wave of 64.
inline constexpr int kTeamWidth = 32;

#if defined(OUTBOARD_GPU_PTX)
inline constexpr bool kAmdLimits = false;
#else
inline constexpr bool kAmdLimits = true;
#endif
/// No card that this build is for gives a block more than 64 KiB.
inline constexpr bool kSmallSharedMemory = kAmdLimits;
/// The matrix step leaves room to hold values that were loaded ahead of it.
inline constexpr bool kSpareRegisters = !kAmdLimits;

inline constexpr float kInfinity = __builtin_huge_valf();

OUTBOARD_DEVICE int team_lane() { return static_cast<int>(threadIdx.x % kTeamWidth); }
OUTBOARD_DEVICE int team_index() { return static_cast<int>(threadIdx.x / kTeamWidth); }
OUTBOARD_DEVICE int64_t grid_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
OUTBOARD_DEVICE int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }

template <typename T>
OUTBOARD_DEVICE T from_first_lane(T value) {
  return from_lane(value, 0);
}

/// sum + the dot product of four signed bytes.
OUTBOARD_DEVICE int dot4(uint32_t left, uint32_t right, int sum) {
#if defined(OUTBOARD_GPU_PTX)
  return __dp4a(static_cast<int>(left), static_cast<int>(right), sum);
#elif defined(OUTBOARD_GPU_SDOT4)
  return __builtin_amdgcn_sdot4(static_cast<int>(left), static_cast<int>(right), sum, false);
#elif defined(OUTBOARD_GPU_SUDOT4)
  return __builtin_amdgcn_sudot4(true, static_cast<int>(left), true, static_cast<int>(right), sum,
                                 false);
#else
  // AMD's multiplier picks bytes out of registers, so nothing is unpacked.
#pragma unroll
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<int8_t>(left >> shift) * static_cast<int8_t>(right >> shift);
  return sum;
#endif
}

/// sum + the dot product of two f16.
OUTBOARD_DEVICE float dot2(uint32_t left, uint32_t right, float sum) {
#if defined(OUTBOARD_GPU_DOT2)
  return __builtin_amdgcn_fdot2(reinterpret_bits<Vectors<2>::Halves>(left),
                                reinterpret_bits<Vectors<2>::Halves>(right), sum, false);
#else
#pragma unroll
  for (int shift = 0; shift < 32; shift += 16) {
    sum = fmaf(f16_to_float(static_cast<uint16_t>(left >> shift)),
               f16_to_float(static_cast<uint16_t>(right >> shift)), sum);
  }
  return sum;
#endif
}

/// (bits & mask) ^ flip, on NVIDIA in one instruction even when both are constants.
OUTBOARD_DEVICE uint32_t mask_and_flip(uint32_t bits, uint32_t mask, uint32_t flip) {
#if defined(OUTBOARD_GPU_PTX)
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(bits), "r"(mask), "r"(flip));
  return result;
#else
  return (bits & mask) ^ flip;
#endif
}

/// Byte i of the result is the byte of low and high that nibble i numbers, from 0 to 7.
OUTBOARD_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
#if defined(OUTBOARD_GPU_PTX)
  uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(nibbles));
  return result;
#elif defined(__HIP_DEVICE_COMPILE__)
  const uint32_t pairs = __builtin_amdgcn_perm(0, nibbles, 0x0c010c00U);
  return __builtin_amdgcn_perm(high, low, (pairs | pairs << 4) & 0x07070707U);
#else
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint32_t number = nibbles >> 4 * i & 7;
    result |= ((number < 4 ? low : high) >> number % 4 * 8 & 0xff) << 8 * i;
  }
  return result;
#endif
}

// Copies of 16 bytes to shared memory. Where the hardware cannot overlap them they happen at once.

OUTBOARD_DEVICE void copy_async(void* shared, const void* global) {
#if defined(OUTBOARD_GPU_ASYNC_COPIES)
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
               "l"(global)
               : "memory");
#else
  *static_cast<uint4*>(shared) = *static_cast<const uint4*>(global);
#endif
}

/// For bytes that are read once, and should not push others out of the cache.
OUTBOARD_DEVICE void copy_async_once(void* shared, const void* global) {
#if defined(OUTBOARD_GPU_ASYNC_COPIES)
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(
      "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
      "l"(global), "l"(policy)
      : "memory");
#else
  copy_async(shared, global);
#endif
}

/// Closes a group of this thread's copies.
OUTBOARD_DEVICE void commit_copies() {
#if defined(OUTBOARD_GPU_ASYNC_COPIES)
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most kPending of this thread's newest groups are unfinished.
template <int kPending>
OUTBOARD_DEVICE void wait_for_copies() {
#if defined(OUTBOARD_GPU_ASYNC_COPIES)
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

/// The same for a count known at run time, which is exact up to 2.
OUTBOARD_DEVICE void wait_for_copies(int pending) {
  if (pending == 0) wait_for_copies<0>();
  if (pending == 1) wait_for_copies<1>();
  if (pending >= 2) wait_for_copies<2>();
}

/// kThreads threads, of which this is number `thread`, start copying up to kBytes together.
template <int kBytes, int kThreads, bool kOnce = false>
OUTBOARD_DEVICE void copy_together(std::byte* shared, const std::byte* global, int thread,
                                   int bytes = kBytes) {
#pragma unroll
  for (int first = 0; first < kBytes; first += kThreads * 16) {
    if (first + kThreads * 16 > bytes && thread * 16 >= bytes - first) continue;
    if constexpr (kOnce) {
      copy_async_once(shared + thread * 16 + first, global + thread * 16 + first);
    } else {
      copy_async(shared + thread * 16 + first, global + thread * 16 + first);
    }
  }
}

/// A hint, worth giving only before await_inputs. Address and size are multiples of 16.
OUTBOARD_DEVICE void prefetch_to_l2([[maybe_unused]] const void* global,
                                    [[maybe_unused]] int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes));
#endif
}

/// Lets the next kernel start as far as its own await_inputs.
OUTBOARD_DEVICE void release_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Every kernel must call this, and before it may touch nothing in global memory but packed
/// weights. For that reason no pointer in a kernel is __restrict__: loads could move above the
/// wait.
OUTBOARD_DEVICE void await_inputs(const Context& context) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (context.start_time != nullptr && blockIdx.x == 0 && threadIdx.x == 0) {
    *context.start_time = clock_nanoseconds();
  }
}

/// The opening of a kernel that has nothing to fetch early.
OUTBOARD_DEVICE void begin_kernel(const Context& context) {
  release_next_kernel();
  await_inputs(context);
}

}  // namespace outboard::gpu
