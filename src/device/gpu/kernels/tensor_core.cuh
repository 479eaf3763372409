// The matrix step of one team, on f16 with f32 sums: mma(sums, a, b) adds a * b to the sums.
//
// Lane 4g + t holds, of the 16 x 16 operand a, columns 2t and 2t + 1 of rows g and g + 8, then the
// same eight columns on; and of the 16 x 8 sums, columns 2t and 2t + 1 of rows g and g + 8.
//
// The 16 x 8 operand b comes from shared memory, which must not change until it has been used.
// load_matrices(row_at) takes four 8 x 8 matrices, where row_at(8m + r) is the aligned 16 bytes of
// row r of matrix m, and is the same function in every lane. It returns two operands: `front` from
// matrices 0 and 1, and `back` from 2 and 3. A row of a matrix is half a column of b, or with
// load_transposed_matrices a row of b.
//
// MFMA ignores which lanes are active, so all teams of a block must take each step together.
#pragma once

#include "device/gpu/kernels/platform.cuh"
#include "tensor/float16.h"

#if defined(OUTBOARD_GPU_PTX)
#include "device/gpu/kernels/tensor_core_ptx.cuh"
#else
#include "device/gpu/kernels/tensor_core_amd.cuh"
#endif

namespace outboard::gpu {

OUTBOARD_DEVICE uint32_t f16_pair(float first, float second) {
  return reinterpret_bits<uint32_t>(__floats2half2_rn(first, second));
}

OUTBOARD_DEVICE float2 float_pair(uint32_t f16_pair) {
  return __half22float2(reinterpret_bits<__half2>(f16_pair));
}

}  // namespace outboard::gpu
