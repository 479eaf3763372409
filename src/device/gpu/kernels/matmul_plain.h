#pragma once

#include "device/gpu/kernels/experts.h"
#include "device/gpu/kernels/launch.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

/// A product of tensors as they lie, of any real type and with any strides, in float32.
struct PlainProduct {
  Tensor weights;
  Tensor x;
  Tensor output;
  ExpertChoice choice;  ///< Only with ids.
};

void add_plain_product(Launches& launches, const PlainProduct& product);

}  // namespace outboard::gpu
