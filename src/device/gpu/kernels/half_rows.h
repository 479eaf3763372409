// Activations for a library's f16 product, scaled row by row so that none overflows.
#pragma once

#include "device/gpu/kernels/launch.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

struct HalfRows {
  Layout layout;           ///< f16, with rows padded to 16 bytes.
  uint64_t values_offset;  ///< In Context::work.
  uint64_t scales_offset;  ///< A float for each row, by which its results must be multiplied.
};

/// `x` is of a float type.
HalfRows add_half_rows(Launches& launches, const Tensor& x);
/// Applies the scales to an f32 product of these rows, whose own rows are dense.
void add_row_scaling(Launches& launches, const HalfRows& rows, const Tensor& product);

}  // namespace outboard::gpu
