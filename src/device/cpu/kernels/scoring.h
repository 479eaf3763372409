// What softmax and attention have in common.
#pragma once

#include <cmath>
#include <limits>

#include "device/cpu/kernels/row_access.h"
#include "graph/scalar_math.h"
#include "plan/plan.h"

namespace outboard::cpu {

inline constexpr float kMasked = -std::numeric_limits<float>::infinity();
/// The peak before any score. It is finite, so that a masked score minus it is not NaN.
inline constexpr float kNoPeak = std::numeric_limits<float>::lowest();

class Scoring {
 public:
  /// The call's inputs from `mask_index` on are the mask and the sinks.
  Scoring(const Machine& machine, const Call& call, int mask_index)
      : simd_(&machine.simd->rows),
        parameters_(call.parameters.as<SoftmaxParameters>()),
        heads_(static_cast<int>(call.inputs[0].shape[2])),
        mask_(&call.inputs[mask_index]),
        sinks_(&call.inputs[mask_index + 1]),
        mask_access_(machine, *mask_) {}

  /// Applies the scale and the soft cap.
  void scale(const float* products, int64_t count, float* scores) const {
    const float cap = parameters_.soft_cap;
    simd_->rescale(products, count, 0, parameters_.scale / (cap == 0 ? 1 : cap), 0, scores);
    if (cap == 0) return;
    simd_->apply(Function::tanh, scores, count, scores);
    simd_->rescale(scores, count, 0, cap, 0, scores);
  }

  /// Causal visibility counts as a mask.
  bool has_mask() const { return *mask_ || parameters_.visible != Visible::all; }
  bool heads_share_mask() const { return !*mask_ || mask_->shape[2] == 1; }
  /// `at` is token, head and batch.
  void decode_mask(RowIndex at, Piece cells, float* to) const {
    if (*mask_) {
      mask_access_.decode(wrapped_row(*mask_, at), cells, to);
    } else {
      std::fill_n(to, cells.count, 0.0F);
    }
    const int64_t seen = visible_cells(parameters_, at.i1, cells.first + cells.count) - cells.first;
    std::fill(to + std::max<int64_t>(seen, 0), to + cells.count, kMasked);
  }
  float slope(int64_t head) const {
    return alibi_slope(parameters_.max_bias, static_cast<int>(head), heads_);
  }
  float sink(int64_t head) const {
    return *sinks_ ? load<float>(sinks_->data + head * sizeof(float)) : kMasked;
  }

  /// What turns weights exp(score - peak), whose sum is `total`, into probabilities.
  float normaliser(int64_t head, float peak, float total) const {
    return total == 0 ? 0 : 1 / (total + (*sinks_ ? std::exp(sink(head) - peak) : 0));
  }

 private:
  const simd::RowRoutines* simd_;
  SoftmaxParameters parameters_;
  int heads_;
  const Tensor* mask_;
  const Tensor* sinks_;
  RowAccess mask_access_;
};

}  // namespace outboard::cpu
