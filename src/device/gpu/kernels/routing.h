// From a token's logits, or the row that gives them, to its experts and their factors.
#pragma once

#include <cmath>

#include "device/gpu/kernels/launch.h"
#include "graph/op.h"

namespace outboard::gpu {

/// All tensors are dense f32, with a row for each token or else one for all.
struct Routing {
  static constexpr int kMaxExperts = 1024;
  /// With more, the router's weights are better read once for all of them.
  static constexpr int kMaxRouterTokens = 32;
  /// A group is worth the sum of so many of its best experts.
  static constexpr int kBestOfGroup = 2;

  /// logits = weights * (rms_norm(input) * norm_weight). Rows are aligned to 16 bytes.
  struct Router {
    const float* weights = nullptr;  ///< Null if the logits are given.
    const float* input = nullptr;
    const float* norm_weight = nullptr;  ///< Null for no norm.
    float* normal = nullptr;             ///< Receives the normalised input, if not null.
    int columns = 0;
    float epsilon = 0;
  };
  enum class Scores : uint8_t { logits, softmax, function };

  int experts = 0;
  int tokens = 0;
  Router router;
  const float* logits = nullptr;
  const float* logit_bias = nullptr;
  Scores scores = Scores::logits;
  Function function{};

  /// Experts are ordered by score + choice_bias; those outside the best groups come last.
  const float* choice_bias = nullptr;
  int groups = 1;
  int kept_groups = 1;
  int32_t* order = nullptr;  ///< Receives all experts, best first, if not null.

  /// The factors are the scores of the first `used`, through each of these that is set.
  int used = 0;
  bool softmax_of_used = false;
  bool divided_by_sum = false;
  ClampParameters sum_limits{-INFINITY, INFINITY};
  ScaleParameters scale;
  float* factors = nullptr;
};

void add_routing(Launches& launches, const Routing& routing);

}  // namespace outboard::gpu
