// Matrix instructions of one team, on f16 with f32 sums.
//
// Lane 4g + t holds, of the 16 x 16 first operand, columns 2t and 2t + 1 of rows g and g + 8, then
// the same eight columns on; of the 16 x 8 second operand, rows 2t and 2t + 1 of column g, then the
// same eight rows on; and of the 16 x 8 sums, columns 2t and 2t + 1 of rows g and g + 8.
#pragma once

#include "device/gpu/kernels/platform.cuh"
#include "tensor/float16.h"

namespace outboard::gpu {

OUTBOARD_DEVICE void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
  }
#endif
}

/// Four 8 x 8 matrices from shared memory. Lane 8m + r names the 16 bytes of row r of matrix m, and
/// lane 4g + t receives elements 2t and 2t + 1 of row g of each.
OUTBOARD_DEVICE uint4 load_matrices(const void* row) {
  uint4 parts;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(parts.x), "=r"(parts.y), "=r"(parts.z), "=r"(parts.w)
               : "r"(shared_address(row))
               : "memory");
  return parts;
}

OUTBOARD_DEVICE uint4 load_transposed_matrices(const void* row) {
  uint4 parts;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(parts.x), "=r"(parts.y), "=r"(parts.z), "=r"(parts.w)
               : "r"(shared_address(row))
               : "memory");
  return parts;
}

OUTBOARD_DEVICE uint32_t f16_pair(float first, float second) {
  return reinterpret_bits<uint32_t>(__floats2half2_rn(first, second));
}

OUTBOARD_DEVICE float2 float_pair(uint32_t f16_pair) {
  return __half22float2(reinterpret_bits<__half2>(f16_pair));
}

}  // namespace outboard::gpu
