#pragma once

#include <array>

#include "device/gpu/kernels/launch.h"
#include "graph/op.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

/// Elementwise operations, each applied to the result of the one before.
struct ElementwiseChain {
  struct Instruction {
    Op op;
    bool operand_first;  ///< The running value is the operation's second input.
    Function function;
    float first_constant;  ///< The factor and bias of a scale, or the bounds of a clamp.
    float second_constant;
    Tensor operand;  ///< Repeats; absent for an operation of one input.
  };
  static constexpr int kMaxLength = 8;

  Tensor input;
  Tensor output;
  std::array<Instruction, kMaxLength> instructions;
  int length = 0;
};

void add_elementwise(Launches& launches, const ElementwiseChain& chain);

}  // namespace outboard::gpu
