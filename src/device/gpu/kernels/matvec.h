// One row of activations times packed, quantised weights: where generating a token spends its time.
#pragma once

#include <array>

#include "device/gpu/kernels/heads.h"
#include "device/gpu/kernels/launch.h"

namespace outboard::gpu {

/// For each segment: destination = rotate(weights * x + addends), with x = rms_norm(input) *
/// weight.
struct Matvec {
  struct Segment {
    const std::byte* weights = nullptr;
    Type type{};
    int rows = 0;
    std::array<const float*, 2> addends{};
    Rotation rotation;  ///< Of adjacent pairs.
    Destination destination;
  };
  static constexpr int kMaxSegments = 3;
  /// The quantised activations must fit in 64 KiB of shared memory, beside a ring of weights.
  static constexpr int kMaxColumns = 29 * 1024;

  const float* input = nullptr;  ///< Aligned to 16 bytes, as is the weight.
  int columns = 0;
  bool normalised = false;
  float epsilon = 0;
  const float* norm_weight = nullptr;

  std::array<Segment, kMaxSegments> segments;
  int segment_count = 0;
  /// Writes only function(segment 0) * segment 1, to the destination of segment 0. The two are
  /// alike in type and size.
  bool gated = false;
  Function function{};
};

void add_matvec(Launches& launches, const Matvec& matvec);

}  // namespace outboard::gpu
