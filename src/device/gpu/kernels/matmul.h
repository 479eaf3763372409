// Rows of activations times packed weights, on tensor cores: batches and prompts.
#pragma once

#include <array>

#include "device/gpu/kernels/experts.h"
#include "device/gpu/kernels/gate.h"
#include "device/gpu/kernels/launch.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

/// The activations, a row for each token: x, rms_norm(x) * factor, or gate(x, factor).
struct MatmulInput {
  enum class Kind : uint8_t { plain, normalised, gated };

  Tensor x;
  Tensor factor;  ///< Optional. Its rows are as long as those of x, and repeat.
  Kind kind = Kind::plain;
  float epsilon = 0;
  Gate gate;
};

/// output = weights * input + addends, in dense f32.
struct MatmulSegment {
  struct Addend {
    const float* data = nullptr;
    int64_t token_stride = 0;  ///< In floats; 0 for a bias.
    int64_t expert_stride = 0;
  };

  const std::byte* weights = nullptr;
  Type type{};
  int rows = 0;
  std::array<Addend, 2> addends;
  float* output = nullptr;  ///< If null, at `work_offset` in Context::work.
  uint64_t work_offset = 0;
};

struct Matmul {
  static constexpr int kMaxSegments = 3;

  MatmulInput input;
  std::array<MatmulSegment, kMaxSegments> segments;
  int segment_count = 0;
  /// Each row of the input then serves as many neighbouring rows of the result.
  ExpertChoice choice;
};

void add_matmul(Launches& launches, const Matmul& matmul);

}  // namespace outboard::gpu
