// What a block of attention_hopper.cu works on, and the arithmetic of its warpgroups.
#pragma once

#include <cuda.h>

#include "device/gpu/kernels/hopper.cuh"
#include "device/gpu/kernels/quads.cuh"
#include "device/gpu/kernels/reduce.cuh"
#include "graph/scalar_math.h"

namespace outboard::gpu::hopper_flash {

inline constexpr int kTileRows = 128;  // Tokens of a block, and cells of a tile.
inline constexpr int kGroupRows = 64;
inline constexpr int kGroupThreads = 128;
inline constexpr int kThreads = 3 * kGroupThreads;
inline constexpr int kStages = 2;
// A tile lies in shared memory as slabs of 64 columns, swizzled in rows of 128 bytes.
inline constexpr int kSlabColumns = 64;
inline constexpr int kRowBytes = 2 * kSlabColumns;
inline constexpr int kSlabBytes = kTileRows * kRowBytes;
inline constexpr int kSwizzleBytes = 8 * kRowBytes;

struct Arguments {
  CUtensorMap q;
  CUtensorMap k;
  CUtensorMap v;
  Tensor output;
  SoftmaxParameters softmax;
  float exponent_scale;  // From a product to a power of two.
  int cells;
  int token_blocks;
  int heads_at_once;  // Whose keys and values fit in the second-level cache together.
  int head_group;     // Users of one head of k, and of one batch.
  int batch_group;
};

template <int kSize>
struct alignas(kSwizzleBytes) Shared {
  struct Slot {
    Barrier filled;
    Barrier emptied;
  };
  using Tile = std::byte[kSize / kSlabColumns * kSlabBytes];

  Tile queries;
  Tile cache[2][kStages];  // Keys, then values.
  Barrier queries_filled;
  Slot slots[2][kStages];
};

// What a block works on. Under a causal mask the last tokens have most to do, so they start first.
struct Task {
  int first_token;
  int head;
  int batch;
  int tiles;

  OUTBOARD_DEVICE explicit Task(const Arguments& args) {
    const auto heads = static_cast<int>(args.output.shape[1]);
    const auto block = static_cast<int>(blockIdx.x);
    const int first_head = block / args.token_blocks / args.heads_at_once * args.heads_at_once;
    const int together =
        min(args.heads_at_once, heads * static_cast<int>(args.output.shape[3]) - first_head);
    const int rest = block - first_head * args.token_blocks;
    first_token = (args.token_blocks - 1 - rest / together) * kTileRows;
    head = (first_head + rest % together) % heads;
    batch = (first_head + rest % together) / heads;
    const int seen = visible_cells(args.softmax, first_token + kTileRows - 1, args.cells);
    tiles = max(divide_up(seen, kTileRows), 1);
  }
};

OUTBOARD_DEVICE float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

// One warpgroup's tokens. A lane has two of them, laid out as in tensor_core.cuh.
template <Type kType, int kSize>
class Tokens {
 public:
  OUTBOARD_DEVICE Tokens(const Arguments& args, const Task& task, Shared<kSize>& shared, int group)
      : args_(args),
        task_(task),
        shared_(shared),
        group_(group),
        token_(task.first_token + group * kGroupRows + team_index() % 4 * 16 + team_lane() / 4),
        seen_by_all_(
            visible_cells(args.softmax, task.first_token + group * kGroupRows, args.cells)) {}

  OUTBOARD_DEVICE void attend() {
    if (group_ == 1) pass_turn();
    shared_.queries_filled.wait(0);
    start_scores(0);
    warpgroup_wait<0>();
    weigh(0);
    narrow_weights();
#pragma unroll 1
    for (int tile = 1; tile < task_.tiles; ++tile) {
      await_turn();
      start_scores(tile);
      start_sums(tile - 1);
      pass_turn();
      warpgroup_wait<1>();
      weigh(tile);
      warpgroup_wait<0>();
      pin(sums_);
      release(1, tile - 1);
#pragma unroll
      for (int i = 0; i < kSize / 2; ++i) sums_[i / 4][i % 4] *= decays_[i % 4 / 2];
      narrow_weights();
    }
    if (group_ == 0) await_turn();
    start_sums(task_.tiles - 1);
    warpgroup_wait<0>();
    pin(sums_);
  }

  OUTBOARD_DEVICE void store_results() const {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const float total = reduce_lanes<4>(totals_[lower], Sum{});
      const float factor = total == 0 ? 0 : 1 / total;
      const int token = token_ + 8 * lower;
      if (token >= args_.output.shape[2]) continue;
      auto* pairs = reinterpret_cast<uint32_t*>(args_.output.row(task_.head, token, task_.batch));
#pragma unroll
      for (int i = 0; i < kSize / 8; ++i) {
        pairs[4 * i + team_lane() % 4] =
            narrow_pair(kType, sums_[i][2 * lower] * factor, sums_[i][2 * lower + 1] * factor);
      }
    }
  }

 private:
  OUTBOARD_DEVICE void await_turn() const { await_named(1 + group_, 2 * kGroupThreads); }
  OUTBOARD_DEVICE void pass_turn() const { arrive_named(2 - group_, 2 * kGroupThreads); }

  OUTBOARD_DEVICE uint64_t await_tile(int which, int tile) const {
    shared_.slots[which][tile % kStages].filled.wait(tile / kStages % 2);
    return swizzled_descriptor(shared_.cache[which][tile % kStages], kSlabBytes, kSwizzleBytes);
  }

  OUTBOARD_DEVICE void release(int which, int tile) const {
    if (team_lane() == 0) shared_.slots[which][tile % kStages].emptied.arrive();
  }

  OUTBOARD_DEVICE void start_scores(int tile) {
    const uint64_t queries = swizzled_descriptor(shared_.queries + group_ * kGroupRows * kRowBytes,
                                                 kSlabBytes, kSwizzleBytes);
    const uint64_t keys = await_tile(0, tile);
    pin(scores_);
    warpgroup_fence();
#pragma unroll
    for (int column = 0; column < kSize; column += 16) {
      const int bytes = column / kSlabColumns * kSlabBytes + column % kSlabColumns * 2;
      warpgroup_mma_shared<kType>(scores_, advanced(queries, bytes), advanced(keys, bytes),
                                  column > 0);
    }
    warpgroup_commit();
  }

  OUTBOARD_DEVICE void start_sums(int tile) {
    const uint64_t values = await_tile(1, tile);
    pin(sums_);
#pragma unroll
    for (auto& step : weights_) pin(step);
    warpgroup_fence();
#pragma unroll
    for (int step = 0; step < kTileRows / 16; ++step)
      warpgroup_mma<kType, true>(sums_, weights_[step], advanced(values, step * 16 * kRowBytes));
    warpgroup_commit();
  }

  // Turns finished scores into weights, and finds by how much the earlier ones must decay.
  OUTBOARD_DEVICE void weigh(int tile) {
    pin(scores_);
    release(0, tile);
    if ((tile + 1) * kTileRows > seen_by_all_) hide_unseen(tile);
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const auto score = [&](int i) -> float& { return scores_[i / 2][2 * lower + i % 2]; };
      float peak = peaks_[lower];
#pragma unroll
      for (int i = 0; i < kTileRows / 4; ++i) peak = fmaxf(peak, score(i));
      peak = reduce_lanes<4>(peak, Max{});
      const float shift = peak == -kInfinity ? 0 : -peak * args_.exponent_scale;
      decays_[lower] = peak == peaks_[lower]
                           ? 1
                           : power_of_two(fmaf(peaks_[lower], args_.exponent_scale, shift));
      peaks_[lower] = peak;
      totals_[lower] *= decays_[lower];
#pragma unroll
      for (int i = 0; i < kTileRows / 4; ++i) {
        score(i) = power_of_two(fmaf(score(i), args_.exponent_scale, shift));
        totals_[lower] += score(i);
      }
    }
    pin(scores_);
  }

  OUTBOARD_DEVICE void hide_unseen(int tile) {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int end = visible_cells(args_.softmax, token_ + 8 * lower, args_.cells) -
                      tile * kTileRows - team_lane() % 4 * 2;
#pragma unroll
      for (int i = 0; i < kTileRows / 4; ++i) {
        if (i / 2 * 8 + i % 2 >= end) scores_[i / 2][2 * lower + i % 2] = -kInfinity;
      }
    }
  }

  OUTBOARD_DEVICE void narrow_weights() {
#pragma unroll
    for (int i = 0; i < kTileRows / 4; ++i) {
      weights_[i / 4][i % 4] =
          narrow_pair(kType, scores_[i / 2][i % 2 * 2], scores_[i / 2][i % 2 * 2 + 1]);
    }
  }

  const Arguments& args_;
  const Task& task_;
  Shared<kSize>& shared_;
  int group_;
  int token_;  // The first of this lane's two.
  int seen_by_all_;
  float scores_[kTileRows / 8][4] = {};
  uint32_t weights_[kTileRows / 16][4];
  float sums_[kSize / 8][4] = {};
  float peaks_[2] = {-kInfinity, -kInfinity};
  float totals_[2] = {};
  float decays_[2];
};

}  // namespace outboard::gpu::hopper_flash
