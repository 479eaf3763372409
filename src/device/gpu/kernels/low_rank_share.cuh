// How small products are dealt to blocks and their teams, and where each finds its operands.
#pragma once

#include "device/gpu/kernels/gate.cuh"
#include "device/gpu/kernels/low_rank.h"
#include "device/gpu/kernels/packed_tile.cuh"

namespace outboard::gpu {

inline constexpr int kSmallTeams = 8;
inline constexpr int kSmallThreads = kSmallTeams * kTeamWidth;
inline constexpr int kLaneOctets = kGroupColumns / 8;

// Four lanes t share a step of rows g and g + 8, and each has four octets of its columns. These are
// the distances from one of each to the next, which differ if the weights are packed.
struct Pitches {
  int strip_bytes;
  int step_bytes;
  int lower_bytes;
  int g_bytes;
  int t_bytes;
  int octet_bytes;
  int t_columns;
  int octet_columns;
};

inline Pitches pitches_of(const Tensor& weights) {
  using Tile = PackedTile<HalfFormat>;
  const auto columns = static_cast<int>(weights.columns());
  if (weights.packed) {
    return {divide_up(columns, kTileColumns) * Tile::kBytes,
            Tile::kHalfBytes,
            Tile::low_word(1, 0, 0),
            Tile::low_word(0, 4, 0),
            Tile::low_word(0, 1, 0),
            Tile::low_word(0, 0, 4),
            kGroupColumns,
            8};
  }
  const int element = weights.type == Type::f32 ? 4 : 2;
  const int row = columns * element;
  return {kTileRows * row, kHalfColumns * element,  8 * row, row,
          8 * element,     kGroupColumns * element, 8,       kGroupColumns};
}

struct SmallJob {
  const std::byte* matrix;
  const float* input;
  float* output;
  Pitches pitches;
  int rows;
  int stored_rows;  // With the padding of packed weights.
  int columns;
  int first_block;
  int ways;  // Teams that share the steps of a strip.
  Function function;
  bool has_function;
  bool is_wide;  // f32
};

struct SmallArguments {
  std::array<SmallJob, SmallProducts::kMaxCount> jobs;
  int count;
  int blocks;  // For each run of tokens.
  int tokens;
  bool holds_back_next;
};

// One team's part of a job.
struct SmallShare : SmallJob {
  int first_token;
  int tokens;
  int first_row;  // Of the block.
  int strip_row;
  const std::byte* strip;

  OUTBOARD_DEVICE SmallShare(const SmallArguments& args, int block_tokens)
      : SmallJob(job_of(args)),
        first_token(static_cast<int>(blockIdx.x) / args.blocks * block_tokens),
        tokens(min(args.tokens - first_token, block_tokens)),
        first_row((static_cast<int>(blockIdx.x) % args.blocks - first_block) * block_rows()),
        strip_row(first_row + team_index() / ways * kTileRows),
        strip(matrix + int64_t{strip_row / kTileRows} * pitches.strip_bytes) {}

  static OUTBOARD_DEVICE const SmallJob& job_of(const SmallArguments& args) {
    int index = args.count - 1;
    while (static_cast<int>(blockIdx.x) % args.blocks < args.jobs[index].first_block) --index;
    return args.jobs[index];
  }

  OUTBOARD_DEVICE int block_rows() const { return kSmallTeams / ways * kTileRows; }
  OUTBOARD_DEVICE int steps() const { return divide_up(columns, kHalfColumns); }
  OUTBOARD_DEVICE int column_of(int step, int t, int octet) const {
    return step * kHalfColumns + t * pitches.t_columns + octet * pitches.octet_columns;
  }

  OUTBOARD_DEVICE void prefetch() const {
    if (first_token > 0 || strip_row >= rows || threadIdx.x % (ways * kTeamWidth) != 0) return;
    prefetch_to_l2(strip,
                   pitches.strip_bytes / kTileRows * min(stored_rows - strip_row, kTileRows));
  }

  /// Of row g + 8 * lower. Zeros outside the matrix.
  template <typename Piece>
  OUTBOARD_DEVICE Piece weights(int step, int g, int t, int lower, int octet, int part = 0) const {
    const int offset = step * pitches.step_bytes + g * pitches.g_bytes + t * pitches.t_bytes +
                       lower * pitches.lower_bytes + octet * pitches.octet_bytes;
    const bool present = strip_row + g + 8 * lower < rows && column_of(step, t, octet) < columns;
    return present ? load<Piece>(strip + offset + part * sizeof(Piece)) : Piece{};
  }

  /// Among eight lanes, number 2t + part takes that half of an octet of t. Null outside the input.
  OUTBOARD_DEVICE const float* activations(int step, int token, int octet) const {
    const int column = column_of(step, team_lane() / 2 % 4, octet) + team_lane() % 2 * 4;
    return column < columns && token < tokens
               ? input + int64_t{first_token + token} * columns + column
               : nullptr;
  }

  OUTBOARD_DEVICE void store_sum(int token, int row, float sum) const {
    output[int64_t{first_token + token} * rows + row] =
        has_function ? other_gate(function, sum) : sum;
  }
};

}  // namespace outboard::gpu
