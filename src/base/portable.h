// What a header needs so that CPU code and GPU kernels can both use it.
#pragma once

#include <type_traits>

#if defined(__HIP__)
// Spelt out, since HIP has __host__ and __device__ only after its own headers.
#define OUTBOARD_PORTABLE inline __attribute__((host, device, always_inline))
#elif defined(__CUDACC__)
#define OUTBOARD_PORTABLE __host__ __device__ inline __attribute__((always_inline))
#else
#define OUTBOARD_PORTABLE inline __attribute__((always_inline))
#endif

// Goes before a portable template that calls a function object from one side only.
#if defined(__NVCC__)
#define OUTBOARD_CALLS_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define OUTBOARD_CALLS_EITHER_SIDE
#endif

namespace outboard {

template <typename T>
OUTBOARD_PORTABLE constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
OUTBOARD_PORTABLE constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace outboard
