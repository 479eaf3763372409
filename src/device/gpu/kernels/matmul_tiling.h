// What the tensor-core product kernels share.
//
// The weights are the mma's first operand, so each team takes a strip of 16 rows, decodes it in
// registers, and shares only the activations. Work advances in steps of half a tile, 128 columns.
//
// A first kernel stages the activations in f16, scaled for each token so that none overflows:
//
//     [step][8 tokens][16 matrices][token][8 columns]
//
// A step of any run of tokens is contiguous, and made of the 8 x 8 matrices that ldmatrix and wgmma
// read. Matrix m holds columns 32t + 2m and 32t + 2m + 1 for t = 0..3, which is the order in which
// the lanes own the weights (packed_tile.cuh).
//
// With experts, the rows of the result are sorted by their matrices and staged in that order. They
// take the place of tokens, and each expert's tiles that of the blocks of tokens.
#pragma once

#include "device/gpu/kernels/matmul.h"

namespace outboard::gpu {

inline constexpr int kStepColumns = 128;
inline constexpr int kTokenStepBytes = kStepColumns * 2;
inline constexpr int kMaxBlockTokens = 128;
/// On Hopper, blocks of at least so many tokens are worked on by warpgroups.
inline constexpr int kWarpgroupTokens = 64;

struct StagedActivations {
  uint64_t values_offset;  ///< In Context::work.
  uint64_t scales_offset;  ///< A float for each token, by which its results are multiplied.
  int tokens;
  int padded_tokens;
  int steps;
  SortedRows sorted;
};

StagedActivations add_staging(Launches& launches, const Matmul& matmul, int block_tokens);

/// An item of work is `teams` strips by one block of tokens by one of `splits` runs of steps.
struct TiledProduct {
  std::array<MatmulSegment, Matmul::kMaxSegments> segments;
  std::array<int, Matmul::kMaxSegments> tile_bytes;
  std::array<int, Matmul::kMaxSegments> half_bytes;
  StagedActivations activations;
  /// Segments follow each other, each from a multiple of the teams that must have one type.
  std::array<int, Matmul::kMaxSegments + 1> first_strips;
  int teams;
  int token_blocks;
  int strip_blocks;
  int splits;
  int items;
  int stages;
  int slot_bytes;  ///< Room for one team's weights in a stage.
  uint64_t partial_sums_offset;

  OUTBOARD_PORTABLE int stage_bytes(int block_tokens) const {
    return block_tokens * kTokenStepBytes + teams * slot_bytes;
  }
};

inline constexpr int kMmaTeams = 8;

int mma_max_tokens();
/// For any GPU; `block_tokens` is a power of two from 16 to mma_max_tokens().
void add_mma_product(Launches& launches, const TiledProduct& product, int block_tokens);

inline constexpr int kWarpgroupTeams = 4;
inline constexpr int kHopperMaxStages = 8;
inline constexpr int kHopperBarrierBytes = 2 * kHopperMaxStages * 8;

/// More would leave each thread too few registers.
constexpr int hopper_max_teams(int block_tokens) { return block_tokens >= 64 ? 12 : 16; }

/// For Hopper. From kWarpgroupTokens on, the teams must form whole warpgroups.
void add_hopper_product(Launches& launches, const TiledProduct& product, int block_tokens);

}  // namespace outboard::gpu
