// The matrix step of tensor_core.cuh on NVIDIA, whose instructions have exactly its layout.
#pragma once

#include "device/gpu/kernels/platform.cuh"

namespace outboard::gpu {

struct SecondOperands {
  uint2 front;
  uint2 back;
};

OUTBOARD_DEVICE void mma(float (&sums)[4], const uint32_t (&a)[4], uint2 b) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.x), "r"(b.y));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b.x : b.y));
  }
#endif
}

template <typename RowAt>
OUTBOARD_DEVICE SecondOperands load_matrices(const RowAt& row_at) {
  SecondOperands b;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(b.front.x), "=r"(b.front.y), "=r"(b.back.x), "=r"(b.back.y)
               : "r"(shared_address(row_at(team_lane())))
               : "memory");
  return b;
}

template <typename RowAt>
OUTBOARD_DEVICE SecondOperands load_transposed_matrices(const RowAt& row_at) {
  SecondOperands b;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(b.front.x), "=r"(b.front.y), "=r"(b.back.x), "=r"(b.back.y)
               : "r"(shared_address(row_at(team_lane())))
               : "memory");
  return b;
}

}  // namespace outboard::gpu
