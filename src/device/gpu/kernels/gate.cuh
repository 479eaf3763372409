#pragma once

#include "device/gpu/kernels/gate.h"
#include "device/gpu/kernels/platform.cuh"
#include "graph/scalar_math.h"

namespace outboard::gpu {

/// The gates of most models are x * logistic(a cubic in x).
OUTBOARD_PORTABLE bool is_quick_gate(Function function) {
  return function == Function::silu || function == Function::gelu;
}

/// To within a few bits of float.
OUTBOARD_DEVICE float quick_gate(Function function, float x) {
  const float slope = function == Function::silu ? 1 : fmaf(x * x, 0.0713548163F, 1.5957691216F);
  return __fdividef(x, 1 + __expf(fminf(-x * slope, 87)));
}

// Out of line, so that kernels whose time goes in fetching instructions stay short.
static __device__ __noinline__ float other_gate(Function function, float x) {
  return evaluate(function, x);
}

OUTBOARD_DEVICE float gate(Function function, float x) {
  return is_quick_gate(function) ? quick_gate(function, x) : other_gate(function, x);
}

OUTBOARD_DEVICE float apply_gate(const Gate& kind, float x, float up) {
  if (kind.clamped) [[unlikely]]
    return clamped_gate(kind.limits, x, up);
  return gate(kind.function, x) * up;
}

}  // namespace outboard::gpu
