// Kernels in which a block reduces one row.
#pragma once

#include "device/gpu/kernels/launch.h"
#include "graph/op.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

/// output = norm(input) * weight + bias
struct Norm {
  Tensor input;
  Tensor weight;  ///< Optional, and repeats; so does the bias.
  Tensor bias;
  Tensor output;
  bool centred = false;
  float epsilon = 0;
};

void add_norm(Launches& launches, const Norm& norm);

/// How products become probabilities, in softmax and attention.
struct Scoring {
  SoftmaxParameters parameters;
  Tensor mask;
  const float* sinks = nullptr;
};

struct Softmax {
  Tensor input;
  Tensor output;
  Scoring scoring;
};

void add_softmax(Launches& launches, const Softmax& softmax);

}  // namespace outboard::gpu
