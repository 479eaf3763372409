#pragma once

#include "graph/op.h"

namespace outboard::gpu {

/// Op::gated or Op::gated_clamped, inside another kernel.
struct Gate {
  Function function{};
  bool clamped = false;
  ClampedGateParameters limits{};
};

}  // namespace outboard::gpu
