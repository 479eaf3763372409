// The matrix product of one team, on f16 with f32 sums. mma(sums, a, b) adds a * b to the sums,
// where a is 16 rows by some steps of 16 columns, and the sums are 16 rows by some parts of 8.
//
// Lane 4g + t holds, of each step of a, columns 2t and 2t + 1 of rows g and g + 8, then the same
// eight columns on; and of each part of the sums, columns 2t and 2t + 1 of rows g and g + 8.
//
// b lies in shared memory as 8 x 8 matrices: b(part, octet, r) is the aligned 16 bytes of row r of
// the matrix for that part and for depths 8 * octet on, and is the same function in every lane. For
// mma such a row is a piece of a column of b, and the steps are one or even in number. For
// mma_transposed it is a piece of a row of b. The parts are always even in number.
//
// Give a call as many steps and parts as are at hand: on AMD they share the moves between lanes.
// MFMA ignores which lanes are active, so all teams of a block must make each call together.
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
