#pragma once

#include "device/gpu/kernels/launch.h"
#include "graph/parameters.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

enum class Activation : uint8_t { none, leaky, gelu };

/// `convolve`, and what may come before and after it.
struct Convolution {
  Tensor x;
  int doublings = 0;  ///< Each position of x stands for 2^doublings along both axes. Only if tiled.
  Tensor filters;
  const float* bias = nullptr;
  std::array<Window, 2> axes;
  Activation activation = Activation::none;
  float slope = 0;
  const float* residual = nullptr;  ///< Dense, in the shape of the convolution's result.
  /// The channels of each position go in equal strips to `strips` places, `strip_bytes` apart. That
  /// is a pixel shuffle. `output` is where the first strips go.
  Tensor output;
  int strips = 1;
  int64_t strip_bytes = 0;
};

/// Whether a convolution runs in tiles on tensor cores. Any other runs in float32.
bool is_tiled_convolution(const Layout& x, const Layout& filters,
                          const std::array<Window, 2>& axes);
void add_convolution(Launches& launches, const Convolution& convolution);

}  // namespace outboard::gpu
