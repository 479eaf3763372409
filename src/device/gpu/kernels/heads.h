// What happens to queries, keys and values between their products and attention.
#pragma once

#include <array>

#include "device/gpu/kernels/launch.h"
#include "graph/op.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

struct Rotation {
  RopeParameters parameters{};
  const int32_t* positions = nullptr;  ///< Null for no rotation.
  const float* divisors = nullptr;
  Shape shape{};  ///< Of what is rotated; in a HeadChain, that of the input.
};

/// Where elements go, by their number in row order: into `tensor`, or into its rows that `ids`
/// name.
struct Destination {
  Tensor tensor;  ///< Of a float type.
  Tensor ids;
  Shape shape{};  ///< Of what is written.
};

/// destination = rotate(rms_norm(input) * weight) * scale, each part optional.
struct HeadChain {
  /// A wave reads a whole row for its norm, so these stay short, and cannot be normalised in place.
  static constexpr int kMaxNormColumns = 512;

  Tensor input;
  bool normalised = false;
  float epsilon = 0;
  Tensor weight;  ///< One row, as long as the input's.
  Rotation rotation;
  float scale = 1;
  Destination destination;  ///< Its rows hold whole rows of the input.
};

struct HeadChains {
  static constexpr int kMaxCount = 3;
  std::array<HeadChain, kMaxCount> chains;
  int count = 0;
};

void add_head_chains(Launches& launches, const HeadChains& heads);

}  // namespace outboard::gpu
