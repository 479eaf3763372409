#pragma once

#include "device/gpu/kernels/platform.cuh"
#include "graph/scalar_math.h"

namespace outboard::gpu {

/// The gate of most models, in five instructions and to within a few bits of float.
OUTBOARD_DEVICE float quick_silu(float x) { return __fdividef(x, 1 + __expf(fminf(-x, 87))); }

// Out of line, so that kernels whose time goes in fetching instructions stay short.
static __device__ __noinline__ float other_gate(Function function, float x) {
  return evaluate(function, x);
}

OUTBOARD_DEVICE float gate(Function function, float x) {
  return function == Function::silu ? quick_silu(x) : other_gate(function, x);
}

}  // namespace outboard::gpu
