#pragma once

#include <array>

#include "device/gpu/kernels/launch.h"
#include "graph/op.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

/// Elementwise operations, each applied to the result of the one before. With none, a conversion.
struct ElementwiseChain {
  struct Instruction {
    Op op;
    bool operand_first;  ///< The running value is the operation's second input.
    Function function;
    std::array<float, 3> constants;  ///< The parameters of a scale, a clamp or a clamped gate.
    Tensor operand;                  ///< Repeats; absent for an operation of one input.
  };
  static constexpr int kMaxLength = 8;

  Tensor input;
  Tensor output;
  std::array<Instruction, kMaxLength> instructions;
  int length = 0;
};

void add_elementwise(Launches& launches, const ElementwiseChain& chain);

}  // namespace outboard::gpu
