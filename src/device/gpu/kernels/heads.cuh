#pragma once

#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/heads.h"
#include "graph/scalar_math.h"

namespace outboard::gpu {

struct Turn {
  float cosine = 1;
  float sine = 0;
};

OUTBOARD_DEVICE bool turns(const Rotation& rotation, int pair) {
  return rotation.positions != nullptr && 2 * pair < rotation.parameters.rotated;
}

/// Without kSeveralAxes, which is shorter, only for RopeAxes::one.
template <bool kSeveralAxes = false>
OUTBOARD_DEVICE Turn turn_of(const Rotation& rotation, int token, int pair) {
  const auto [axis, rank] = kSeveralAxes ? rope_pair(rotation.parameters, pair) : RopePair{0, pair};
  const float divisor = rotation.divisors != nullptr ? rotation.divisors[pair] : 1;
  const auto position = static_cast<float>(rotation.positions[axis * rotation.shape[2] + token]);
  float sine;
  float cosine;
  // In half turns, for which the range reduction is exact and short.
  sincospif(position * (rope_frequency(rotation.parameters, pair, rank) / divisor * 0.31830988618F),
            &sine, &cosine);
  return {cosine * rotation.parameters.magnitude, sine * rotation.parameters.magnitude};
}

/// Null for an id that is out of range.
OUTBOARD_DEVICE std::byte* address_of(const Destination& to, int64_t element,
                                      const Context& context) {
  const auto row_number = static_cast<int>(element / to.shape[0]);
  const RowIndex at = split_row(to.shape, row_number);
  std::byte* row = to.ids ? indexed_row(to.tensor, to.ids, at, context) : row_at(to.tensor, at);
  return row == nullptr ? nullptr
                        : row + (element - row_number * to.shape[0]) * to.tensor.strides[0];
}

}  // namespace outboard::gpu
