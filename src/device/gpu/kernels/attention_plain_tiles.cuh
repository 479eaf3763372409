// Attention in float32 for many tokens. A block has 64 tokens of one head, and reads each tile of
// keys and values once for them all. A thread has four tokens, and of those, two scores in a tile
// and eight columns of the result.
#pragma once

#include "device/gpu/kernels/attention.h"
#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/scoring.cuh"

namespace outboard::gpu::plain_tiles {

inline constexpr int kThreads = 256;
inline constexpr int kTokens = 64;
inline constexpr int kCells = 32;
inline constexpr int kMaxColumns = 128;
inline constexpr int kLanes = 16;  ///< That share four tokens.

/// Rows are padded so that neighbours begin in different banks.
struct Shared {
  using Row = float4[kMaxColumns / 4 + 1];

  Row queries[kTokens];
  Row cache[kCells];  ///< Keys, then values.
  float4 weights[kCells][kTokens / 4 + 1];
};

/// Rows past the last repeat it, and columns past the last are zero.
template <int kRows>
OUTBOARD_DEVICE void load_rows(Shared::Row (&to)[kRows], const Tensor& tensor,
                               const std::byte* matrix, int first) {
  constexpr int kOctets = kMaxColumns / 8;
#pragma unroll 2
  for (int item = static_cast<int>(threadIdx.x); item < kRows * kOctets; item += kThreads) {
    const int row = min(first + item / kOctets, static_cast<int>(tensor.shape[1]) - 1);
    const Octet octet = read_octet(tensor, matrix + row * tensor.strides[1], item % kOctets * 8);
    const float* values = octet.values;
    float4* quads = &to[item / kOctets][item % kOctets * 2];
    quads[0] = {values[0], values[1], values[2], values[3]};
    quads[1] = {values[4], values[5], values[6], values[7]};
  }
}

class FourTokens {
 public:
  /// `block` is the block's first token, its head and its batch.
  OUTBOARD_DEVICE FourTokens(const Attention& attention, RowIndex block, Shared& shared)
      : attention_(attention),
        block_(block),
        shared_(shared),
        scorers_{scorer(0), scorer(1), scorer(2), scorer(3)} {
    const float sink = sink_of(attention.scoring, block.i2);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      peaks_[i] = sink;
      totals_[i] = lane() == 0 ? relative_weight(sink, sink) : 0;
    }
  }

  /// Returns how many cells they leave open.
  OUTBOARD_DEVICE int read_masks(int first_cell) {
    int open = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int cell = first_cell + lane() + i % 2 * kLanes;
      masks_[i] = cell < attention_.k.shape[1] ? scorers_[i / 2].mask(cell) : -kInfinity;
      open += masks_[i] != -kInfinity ? 1 : 0;
    }
    return open;
  }

  OUTBOARD_DEVICE void weigh_keys() {
    float scores[8] = {};
    const int quads = divide_up(static_cast<int>(attention_.q.columns()), 4);
#pragma unroll 4
    for (int quad = 0; quad < quads; ++quad) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float4 q = shared_.queries[4 * group() + i / 2][quad];
        const float4 k = shared_.cache[lane() + i % 2 * kLanes][quad];
        scores[i] = fmaf(q.x, k.x, fmaf(q.y, k.y, fmaf(q.z, k.z, fmaf(q.w, k.w, scores[i]))));
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float& first = scores[2 * i];
      float& second = scores[2 * i + 1];
      first = scorers_[i].score(first, masks_[2 * i]);
      second = scorers_[i].score(second, masks_[2 * i + 1]);
      const float peak = fmaxf(peaks_[i], reduce_lanes<kLanes>(fmaxf(first, second), Max{}));
      const float decay = relative_weight(peaks_[i], peak);
      peaks_[i] = peak;
      first = relative_weight(first, peak);
      second = relative_weight(second, peak);
      totals_[i] = fmaf(totals_[i], decay, first + second);
#pragma unroll
      for (float& sum : sums_[i]) sum *= decay;
    }
    shared_.weights[lane()][group()] = {scores[0], scores[2], scores[4], scores[6]};
    shared_.weights[lane() + kLanes][group()] = {scores[1], scores[3], scores[5], scores[7]};
  }

  OUTBOARD_DEVICE void add_values() {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (half * 4 * kLanes >= attention_.v.columns()) break;
#pragma unroll 8
      for (int cell = 0; cell < kCells; ++cell) {
        const float4 of_tokens = shared_.weights[cell][group()];
        const float4 of_columns = shared_.cache[cell][half * kLanes + lane()];
        const float weights[] = {of_tokens.x, of_tokens.y, of_tokens.z, of_tokens.w};
        const float values[] = {of_columns.x, of_columns.y, of_columns.z, of_columns.w};
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          float& sum = sums_[i / 4][4 * half + i % 4];
          sum = fmaf(weights[i / 4], values[i % 4], sum);
        }
      }
    }
  }

  OUTBOARD_DEVICE void store_results() const {
    const Tensor& output = attention_.output;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float factor = inverse_total(reduce_lanes<kLanes>(totals_[i], Sum{}));
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const int column = (j / 4 * kLanes + lane()) * 4 + j % 4;
        if (token(i) < output.shape[2] && column < output.columns())
          write(output, output.row(block_.i2, token(i), block_.i3), column, sums_[i][j] * factor);
      }
    }
  }

 private:
  static OUTBOARD_DEVICE int lane() { return static_cast<int>(threadIdx.x % kLanes); }
  static OUTBOARD_DEVICE int group() { return static_cast<int>(threadIdx.x / kLanes); }
  OUTBOARD_DEVICE int token(int i) const { return block_.i1 + 4 * group() + i; }
  OUTBOARD_DEVICE RowScorer scorer(int i) const {
    const Shape& shape = attention_.q.shape;
    return {attention_.scoring,
            {min(token(i), static_cast<int>(shape[1]) - 1), block_.i2, block_.i3},
            static_cast<int>(shape[2])};
  }

  const Attention& attention_;
  RowIndex block_;
  Shared& shared_;
  RowScorer scorers_[4];
  float masks_[8];
  float peaks_[4];
  float totals_[4];
  float sums_[4][8] = {};
};

OUTBOARD_DEVICE void attend(const Attention& attention) {
  auto& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory());
  const Tensor& q = attention.q;
  // Under a causal mask the last tokens have most to do, so they start first.
  const RowIndex place =
      split_row({1, q.shape[2], q.shape[3], 1}, static_cast<int>(gridDim.x - 1 - blockIdx.x));
  const RowIndex block{place.i3 * kTokens, place.i1, place.i2};
  const std::byte* keys = shared_matrix(attention.k, q, block.i2, block.i3);
  const std::byte* values = shared_matrix(attention.v, q, block.i2, block.i3);
  load_rows(shared.queries, q, q.row(0, block.i2, block.i3), block.i1);
  FourTokens tokens(attention, block, shared);
  const int cells =
      visible_cells(attention.scoring.parameters, block.i1 + kTokens - 1, attention.k.shape[1]);
  for (int first = 0; first < cells; first += kCells) {
    // This also waits for everyone to finish with the tile before.
    if (reduce_block(tokens.read_masks(first), Sum{}, 0) == 0) continue;
    load_rows(shared.cache, attention.k, keys, first);
    __syncthreads();
    tokens.weigh_keys();
    __syncthreads();
    load_rows(shared.cache, attention.v, values, first);
    __syncthreads();
    tokens.add_values();
  }
  tokens.store_results();
}

}  // namespace outboard::gpu::plain_tiles
