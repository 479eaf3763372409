// The matrix product of tensor_core.cuh on NVIDIA, whose instructions have exactly its layout.
#pragma once

#include "device/gpu/kernels/platform.cuh"

namespace outboard::gpu {

OUTBOARD_DEVICE void mma_step(float (&sums)[4], const uint32_t (&a)[4], uint2 b) {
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

/// Four 8 x 8 matrices, for which each eight lanes name the rows of one.
OUTBOARD_DEVICE uint4 load_matrices(const void* row) {
  uint4 x;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
               : "r"(shared_address(row))
               : "memory");
  return x;
}

template <int kParts, typename RowAt>
OUTBOARD_DEVICE void mma(float (&sums)[kParts][4], const uint32_t (&a)[1][4], const RowAt& b) {
  const int lane = team_lane();
#pragma unroll
  for (int part = 0; part < kParts; part += 2) {
    const uint4 x = load_matrices(b(part + lane / 16, lane / 8 % 2, lane % 8));
    mma_step(sums[part], a[0], {x.x, x.y});
    mma_step(sums[part + 1], a[0], {x.z, x.w});
  }
}

template <int kParts, int kSteps, typename RowAt>
OUTBOARD_DEVICE void mma(float (&sums)[kParts][4], const uint32_t (&a)[kSteps][4], const RowAt& b) {
  static_assert(kSteps % 2 == 0);
  const int lane = team_lane();
#pragma unroll
  for (int step = 0; step < kSteps; step += 2) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const uint4 x = load_matrices(b(part, 2 * step + lane / 8, lane % 8));
      mma_step(sums[part], a[step], {x.x, x.y});
      mma_step(sums[part], a[step + 1], {x.z, x.w});
    }
  }
}

template <int kParts, int kSteps, typename RowAt>
OUTBOARD_DEVICE void mma_transposed(float (&sums)[kParts][4], const uint32_t (&a)[kSteps][4],
                                    const RowAt& b) {
  static_assert(kParts % 2 == 0);
  const int lane = team_lane();
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
#pragma unroll
    for (int part = 0; part < kParts; part += 2) {
      uint4 x;
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                   : "=r"(x.x), "=r"(x.y), "=r"(x.z), "=r"(x.w)
                   : "r"(shared_address(b(part + lane / 16, 2 * step + lane / 8 % 2, lane % 8)))
                   : "memory");
      mma_step(sums[part], a[step], {x.x, x.y});
      mma_step(sums[part + 1], a[step], {x.z, x.w});
    }
  }
}

}  // namespace outboard::gpu
