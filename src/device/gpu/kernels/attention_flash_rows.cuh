// The arithmetic of flash attention: scores, the running softmax, and the sum of values.
#pragma once

#include "device/gpu/kernels/attention_flash_share.cuh"
#include "device/gpu/kernels/quads.cuh"
#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/tensor_core.cuh"

namespace outboard::gpu::flash {

// Out of line: the kernel runs through its code once, so each instruction in it costs a fetch.
OUTBOARD_RARELY_CALLED float2 read_any_mask_pair(const Tensor& mask, const std::byte* row, int cell,
                                                 int cells) {
  const auto at = [&](int i) {
    return i >= cells ? -kInfinity : row != nullptr ? read(mask, row, i) : 0;
  };
  return {at(cell), at(cell + 1)};
}

// tanh by way of exp, to within 1e-6 of the cap.
OUTBOARD_DEVICE float capped_score(const SoftmaxParameters& softmax, float product) {
  const float growth = __expf(product * (2 * softmax.scale / softmax.soft_cap));
  return softmax.soft_cap - __fdividef(2 * softmax.soft_cap, growth + 1);
}

// Weights are taken relative to this much below the highest score. That lifts those of a long, flat
// tail out of f16's subnormals, which are coarse, and which gfx90a reads as zero.
inline constexpr float kHeadroom = 7;

// One team's 16 rows, in one slice: lane 4g + t has rows g and g + 8, as in tensor_core.cuh.
template <int kColumns, int kCells>
class TeamRows {
 public:
  using Scores = float[kCells / 8][4];

  OUTBOARD_DEVICE TeamRows(const Attention& attention, RowIndex upper, RowIndex lower)
      : scorers_{{attention.scoring, upper, static_cast<int>(attention.q.shape[2])},
                 {attention.scoring, lower, static_cast<int>(attention.q.shape[2])}},
        query_rows_{row_at(attention.q, upper), row_at(attention.q, lower)} {}

  struct RawQueries {
    float2 pairs[kColumns / 4];
  };

  /// Loading and narrowing are apart, so that other loads can start in between.
  OUTBOARD_DEVICE RawQueries load_queries(Type type, int first_column, int columns) const {
    RawQueries raw;
    if (type != Type::f32) {
#pragma unroll
      for (int i = 0; i < kColumns / 4; ++i) {
        const int column = first_column + i / 2 * 8 + team_lane() % 4 * 2;
        const auto bits = load<uint32_t>(query_rows_[i % 2] + min(column, columns - 2) * 2);
        raw.pairs[i] = widen_pair(type, column < columns ? bits : 0);
      }
      return raw;
    }
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i) {
      const int octet = first_column + i / 2 * 8;
      const int column = octet + team_lane() % 4 * 2;
      if constexpr (kAmdLimits) {
        // A branch around each load would spill those before it, and a condition that all lanes
        // share would take scalar registers, of which there are too few.
        const auto loaded =
            load<float2>(query_rows_[i % 2] + min(column, columns - 2) * sizeof(float));
        raw.pairs[i] = {column < columns ? loaded.x : 0, column < columns ? loaded.y : 0};
      } else {
        const std::byte* pair = query_rows_[i % 2] + column * sizeof(float);
        raw.pairs[i] = octet < columns ? load<float2>(pair) : float2{};
      }
    }
    return raw;
  }

  OUTBOARD_DEVICE void set_queries(const RawQueries& raw) {
#pragma unroll
    for (int i = 0; i < kColumns / 4; ++i)
      queries_[i / 4][i % 4] = f16_pair(raw.pairs[i].x, raw.pairs[i].y);
  }

  template <bool kMayBeCausal>
  OUTBOARD_DEVICE void load_masks(const Arguments& args, int first_cell, Scores& masks) const {
    const auto cells = static_cast<int>(args.attention.k.shape[1]);
    const auto for_each_pair = [&](const auto& read_pair) {
#pragma unroll
      for (int i = 0; i < kCells / 4; ++i) {
        const float2 pair =
            read_pair(scorers_[i % 2], first_cell + i / 2 * 8 + team_lane() % 4 * 2);
        masks[i / 2][i % 2 * 2] = pair.x;
        masks[i / 2][i % 2 * 2 + 1] = pair.y;
      }
    };
    if (args.has_f16_mask_octets) {
      for_each_pair([&](const RowScorer& scorer, int cell) {
        const auto bits = load<uint32_t>(scorer.mask_row() + min(cell, cells - 2) * 2);
        return float_pair(cell < cells ? bits : kMaskedPair);
      });
    } else {
      for_each_pair([&](const RowScorer& scorer, int cell) {
        return read_any_mask_pair(args.attention.scoring.mask, scorer.mask_row(), cell,
                                  kMayBeCausal ? min(cells, scorer.visible()) : cells);
      });
    }
  }

  OUTBOARD_DEVICE void multiply(const std::byte* keys, Scores& scores) const {
    mma(scores, queries_, [&](int part, int octet, int row) {
      return keys + (part * 8 + row) * cell_pitch(kColumns) + octet * 16;
    });
  }

  static OUTBOARD_DEVICE void offer_slice(float4* exchange, const Scores& scores) {
#pragma unroll
    for (int i = 0; i < kCells / 8; ++i)
      exchange[place(team_index(), i)] = {scores[i][0], scores[i][1], scores[i][2], scores[i][3]};
  }

  /// All slices add in one order, and so agree on every bit.
  static OUTBOARD_DEVICE void add_slices(const float4* exchange, int slice, int slices,
                                         Scores& scores) {
    for_each(scores, [](float& value, int, int) { value = 0; });
#pragma unroll 1
    for (int other = 0; other < slices; ++other) {
#pragma unroll
      for (int i = 0; i < kCells / 8; ++i) {
        const float4 part = exchange[place(team_index() - slice + other, i)];
        scores[i][0] += part.x;
        scores[i][1] += part.y;
        scores[i][2] += part.z;
        scores[i][3] += part.w;
      }
    }
  }

  static OUTBOARD_DEVICE void scale(const SoftmaxParameters& softmax, Scores& scores) {
    if (softmax.soft_cap == 0) {
      for_each(scores, [&](float& value, int, int) { value *= softmax.scale; });
    } else {
      for_each(scores, [&](float& value, int, int) { value = capped_score(softmax, value); });
    }
  }

  OUTBOARD_DEVICE void apply_masks(const Scores& masks, Scores& scores) const {
    for_each(scores, [&](float& value, int part, int i) {
      value = add_mask(value, scorers_[i / 2].slope(), masks[part][i]);
    });
  }

  OUTBOARD_DEVICE void accumulate(const std::byte* values, Scores& scores) {
    float peaks[2] = {-kInfinity, -kInfinity};
    for_each(scores, [&](float value, int, int i) { peaks[i / 2] = fmaxf(peaks[i / 2], value); });
    float decays[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float peak = fmaxf(peaks_[row], reduce_lanes<4>(peaks[row], Max{}) - kHeadroom);
      decays[row] = relative_weight(peaks_[row], peak);
      totals_[row] *= decays[row];
      peaks_[row] = peak;
      peaks[row] = peak == -kInfinity ? 0 : peak;
    }
    for_each(scores, [&](float& value, int, int i) {
      value = __expf(value - peaks[i / 2]);
      totals_[i / 2] += value;
    });
    for_each(sums_, [&](float& sum, int, int i) { sum *= decays[i / 2]; });

    uint32_t weights[kCells / 16][4];
#pragma unroll
    for (int i = 0; i < kCells / 4; ++i)
      weights[i / 4][i % 4] = f16_pair(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]);
    mma_transposed(sums_, weights, [&](int part, int octet, int row) {
      return values + (octet * 8 + row) * cell_pitch(kColumns) + part * 16;
    });
  }

  OUTBOARD_DEVICE void store_parts(Fixed::Statistics* statistics, float* sums, int rows) const {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int row = team_lane() / 4 + 8 * lower;
      const float total = reduce_lanes<4>(totals_[lower], Sum{});
      if (row >= rows) continue;
      if (team_lane() % 4 == 0) statistics[row] = {peaks_[lower], total};
#pragma unroll
      for (int i = 0; i < kColumns / 8; ++i) {
        store(sums + row * sums_pitch(kColumns) + i * 8 + team_lane() % 4 * 2,
              float2{sums_[i][2 * lower], sums_[i][2 * lower + 1]});
      }
    }
  }

 private:
  static OUTBOARD_DEVICE int place(int team, int part) {
    return (team * (kCells / 8) + part) * kTeamWidth + team_lane();
  }

  template <int kParts, typename Visitor>
  static OUTBOARD_DEVICE void for_each(float (&matrix)[kParts][4], const Visitor& visit) {
#pragma unroll
    for (int i = 0; i < kParts * 4; ++i) visit(matrix[i / 4][i % 4], i / 4, i % 4);
  }

  RowScorer scorers_[2];
  const std::byte* query_rows_[2];
  uint32_t queries_[kColumns / 16][4];
  float peaks_[2] = {-kInfinity, -kInfinity};
  float totals_[2] = {};
  float sums_[kColumns / 8][4] = {};
};

}  // namespace outboard::gpu::flash
