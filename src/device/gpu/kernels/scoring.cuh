#pragma once

#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/rowwise.h"
#include "graph/scalar_math.h"

namespace outboard::gpu {

/// A masked cell stays masked whatever its product was.
OUTBOARD_DEVICE float add_mask(float score, float slope, float mask) {
  return mask == -kInfinity ? mask : fmaf(slope, mask, score);
}

/// exp(score - peak), and 0 for a masked cell even when the whole row is masked.
OUTBOARD_DEVICE float relative_weight(float score, float peak) {
  return score == -kInfinity ? 0 : __expf(score - peak);
}

OUTBOARD_DEVICE float inverse_total(float total) { return total == 0 ? 0 : __fdividef(1, total); }

OUTBOARD_DEVICE float sink_of(const Scoring& scoring, int head) {
  return scoring.sinks != nullptr ? scoring.sinks[head] : -kInfinity;
}

/// The scores of the row of one token (i1), head (i2) and batch (i3).
class RowScorer {
 public:
  OUTBOARD_DEVICE RowScorer(const Scoring& scoring, RowIndex at, int heads)
      : scoring_(scoring),
        mask_row_(scoring.mask ? repeated_row(scoring.mask, at) : nullptr),
        slope_(alibi_slope(scoring.parameters.max_bias, at.i2, heads)),
        visible_(visible_cells(scoring.parameters, at.i1, INT32_MAX)) {}

  OUTBOARD_DEVICE float mask(int cell) const {
    if (cell >= visible_) return -kInfinity;
    return mask_row_ != nullptr ? read(scoring_.mask, mask_row_, cell) : 0;
  }
  OUTBOARD_DEVICE float score(float product, float mask) const {
    return add_mask(scale_score(scoring_.parameters, product), slope_, mask);
  }
  OUTBOARD_DEVICE const std::byte* mask_row() const { return mask_row_; }
  OUTBOARD_DEVICE float slope() const { return slope_; }
  OUTBOARD_DEVICE int visible() const { return visible_; }

 private:
  const Scoring& scoring_;
  const std::byte* mask_row_;
  float slope_;
  int visible_;
};

}  // namespace outboard::gpu
