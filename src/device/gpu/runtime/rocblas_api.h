// As much of rocBLAS's binary interface as is used. Its enumerations are passed as int.
#pragma once

#include <cstdint>

#include "device/gpu/runtime/api.h"

namespace outboard::gpu::rocblas {

inline constexpr int kSuccess = 0;
inline constexpr int kMemoryError = 5;
inline constexpr int kSlowSuccess = 7;  ///< More workspace would have made it quicker.
inline constexpr int kAsItIs = 111;
inline constexpr int kTransposed = 112;
inline constexpr int kF16 = 150;
inline constexpr int kF32 = 151;
inline constexpr int kI8 = 160;
inline constexpr int kI32 = 162;
inline constexpr int kBf16 = 168;
inline constexpr int kStandardAlgorithm = 0;
inline constexpr int kNoAtomics = 0;

struct Functions {
  int (*create)(void** handle);
  int (*destroy)(void* handle);
  int (*set_atomics_mode)(void* handle, int mode);
  int (*set_stream)(void* handle, hipStream_t stream);
  int (*set_workspace)(void* handle, void* memory, size_t bytes);
  int (*gemm)(void* handle, int a_form, int b_form, int m, int n, int k, const void* alpha,
              const void* a, int a_type, int a_pitch, int64_t a_stride, const void* b, int b_type,
              int b_pitch, int64_t b_stride, const void* beta, const void* c, int c_type,
              int c_pitch, int64_t c_stride, void* d, int d_type, int d_pitch, int64_t d_stride,
              int count, int compute_type, int algorithm, int32_t solution, uint32_t flags);
};

}  // namespace outboard::gpu::rocblas
