// Attention in windows of any size, in float32.
#pragma once

#include <cfloat>

#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/reduce.cuh"
#include "graph/parameters.h"

namespace outboard::gpu {

inline constexpr int kPlainThreads = 128;
inline constexpr int kPlainColumns = 16;
/// Threads that share the queries of a window whose results are pooled.
inline constexpr int kPoolingLanes = 4;

/// A thread works on up to kPlainColumns of one head in one row of the result.
struct PlainWindows {
  Tensor qkv;
  Tensor output;
  const float* scales;
  const float* bias;
  WindowAttentionParameters window;
  int heads;
  int head_size;
  bool pooled;

  OUTBOARD_PORTABLE int pieces() const { return divide_up(head_size, kPlainColumns); }
  OUTBOARD_PORTABLE int lanes() const { return pooled ? kPoolingLanes : 1; }
  OUTBOARD_PORTABLE int threads_per_row() const { return heads * pieces() * lanes(); }
  OUTBOARD_PORTABLE int64_t threads() const { return output.rows() * threads_per_row(); }
};

/// One head of one window. With kFloats, qkv has dense rows of f32.
template <bool kFloats>
struct PlainHead {
  const PlainWindows& args;
  RowIndex corner;
  int head;

  struct Token {
    const std::byte* row;
    int x;  ///< In the window.
    int y;
    int wraps;
  };

  OUTBOARD_DEVICE Token token_at(int x, int y) const {
    const auto width = static_cast<int>(args.qkv.shape[1]);
    const auto height = static_cast<int>(args.qkv.shape[2]);
    const bool past_right = corner.i1 + x >= width;
    const bool past_bottom = corner.i2 + y >= height;
    return {args.qkv.row(corner.i1 + x - (past_right ? width : 0),
                         corner.i2 + y - (past_bottom ? height : 0), corner.i3),
            x, y, (past_right ? 1 : 0) | (past_bottom ? 2 : 0)};
  }

  /// Of the query (0), key (1) or value (2).
  OUTBOARD_DEVICE float element(const Token& token, int part, int index) const {
    const int column = (part * args.heads + head) * args.head_size + index;
    return kFloats ? reinterpret_cast<const float*>(token.row)[column]
                   : read(args.qkv, token.row, column);
  }

  OUTBOARD_DEVICE float logit(const Token& query, const Token& key) const {
    float product = 0;
    float query_squares = 0;
    float key_squares = 0;
#pragma unroll 5
    for (int i = 0; i < args.head_size; ++i) {
      const float q = element(query, 0, i);
      const float k = element(key, 1, i);
      product = fmaf(q, k, product);
      query_squares = fmaf(q, q, query_squares);
      key_squares = fmaf(k, k, key_squares);
    }
    if (args.window.scores == Scores::cosine) {
      constexpr float kLeast = kLeastLength * kLeastLength;
      product *= rsqrtf(fmaxf(query_squares, kLeast)) * rsqrtf(fmaxf(key_squares, kLeast));
    }
    const int reach = args.window.size - 1;
    const int64_t offset = (query.y - key.y + reach) * (2 * reach + 1) + query.x - key.x + reach;
    const float bias = args.bias != nullptr ? args.bias[offset * args.heads + head] : 0;
    return product * args.scales[head] + bias -
           (query.wraps == key.wraps ? 0 : args.window.penalty);
  }

  /// Adds one query's result, from column `first` of the head.
  OUTBOARD_DEVICE void attend(const Token& query, int first,
                              float (&results)[kPlainColumns]) const {
    float sums[kPlainColumns] = {};
    float peak = -FLT_MAX;
    float total = 0;
#pragma unroll 1
    for (int y = 0; y < args.window.size; ++y) {
#pragma unroll 1
      for (int x = 0; x < args.window.size; ++x) {
        const Token key = token_at(x, y);
        const float value = logit(query, key);
        const float raised = fmaxf(peak, value);
        const float fading = expf(peak - raised);
        const float weight = expf(value - raised);
        peak = raised;
        total = fmaf(total, fading, weight);
#pragma unroll
        for (int i = 0; i < kPlainColumns; ++i) {
          const float more = first + i < args.head_size ? element(key, 2, first + i) : 0;
          sums[i] = fmaf(sums[i], fading, weight * more);
        }
      }
    }
    const float inverse = 1 / total;
#pragma unroll
    for (int i = 0; i < kPlainColumns; ++i) results[i] = fmaf(sums[i], inverse, results[i]);
  }
};

template <bool kFloats>
__global__ void __launch_bounds__(kPlainThreads)
    plain_windows(OUTBOARD_ARGUMENTS PlainWindows args, Context context) {
  begin_kernel(context);
  const int size = args.window.size;
  const int queries = args.pooled ? size * size : 1;
  // Whole teams go round, since they exchange values.
  for (int64_t item = grid_thread(); item - team_lane() < args.threads(); item += grid_threads()) {
    const bool wanted = item < args.threads();
    const int64_t row = item / args.threads_per_row();
    const auto within = static_cast<int>(item - row * args.threads_per_row());
    const int lane = within % args.lanes();
    const int piece = within / args.lanes();
    const int first = piece % args.pieces() * kPlainColumns;
    const RowIndex at = split_row(args.output.shape, static_cast<int>(row));
    const int own_x = args.pooled ? 0 : (at.i1 + size - args.window.shift) % size;
    const int own_y = args.pooled ? 0 : (at.i2 + size - args.window.shift) % size;
    const auto back = [&](int position, int steps, int64_t extent) {
      return position - steps + (position < steps ? static_cast<int>(extent) : 0);
    };
    const PlainHead<kFloats> head{
        args,
        {back(at.i1, own_x, args.qkv.shape[1]), back(at.i2, own_y, args.qkv.shape[2]), at.i3},
        piece / args.pieces()};
    float results[kPlainColumns] = {};
#pragma unroll 1
    for (int i = lane; wanted && i < queries; i += args.lanes())
      head.attend(head.token_at(own_x + i % size, own_y + i / size), first, results);
    const float share = 1 / static_cast<float>(queries);
#pragma unroll
    for (int i = 0; i < kPlainColumns; ++i) {
      if (args.pooled) results[i] = reduce_lanes<kPoolingLanes>(results[i], Sum{}) * share;
      if (wanted && lane == 0 && first + i < args.head_size) {
        store(row_at(args.output, at) +
                  (head.head * args.head_size + first + i) * args.output.strides[0],
              results[i]);
      }
    }
  }
}

}  // namespace outboard::gpu
