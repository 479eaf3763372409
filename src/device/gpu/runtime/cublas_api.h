// As much of cuBLAS's binary interface as is used. Its enumerations are passed as int.
#pragma once

#include "device/gpu/runtime/api.h"

namespace outboard::gpu::cublas {

inline constexpr int kSuccess = 0;
inline constexpr int kAllocationFailed = 3;
inline constexpr int kAsItIs = 0;
inline constexpr int kTransposed = 1;
inline constexpr int kF32 = 0;
inline constexpr int kF16 = 2;
inline constexpr int kI8 = 3;
inline constexpr int kI32 = 10;
inline constexpr int kBf16 = 14;
inline constexpr int kComputeF32 = 68;
inline constexpr int kComputeStrictF32 = 69;
inline constexpr int kComputeI32 = 72;
inline constexpr int kDefaultAlgorithm = -1;
inline constexpr int kNoNarrowSums = 16;

struct Functions {
  int (*create)(void** handle);
  int (*destroy)(void* handle);
  int (*set_math_mode)(void* handle, int mode);
  int (*set_stream)(void* handle, cudaStream_t stream);
  int (*set_workspace)(void* handle, void* memory, size_t bytes);
  int (*gemm)(void* handle, int a_form, int b_form, int m, int n, int k, const void* alpha,
              const void* a, int a_type, int a_pitch, long long a_stride, const void* b, int b_type,
              int b_pitch, long long b_stride, const void* beta, void* c, int c_type, int c_pitch,
              long long c_stride, int count, int compute_type, int algorithm);
};

}  // namespace outboard::gpu::cublas
