// What products with many matrices share: which matrix serves a row of the result, the rows sorted
// by their matrices, and the weighted sum of each token's rows.
#pragma once

#include <array>

#include "device/gpu/kernels/launch.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

/// More cannot be sorted, and so are not packed.
inline constexpr int kMaxExperts = 4096;
/// Fused kernels keep a token's experts in the lanes of a team.
inline constexpr int kMaxUsedExperts = 32;

/// The matrix for each row of a result: named by ids, or without them by its batch, as in matmul.
struct ExpertChoice {
  int experts = 0;  ///< 0 for a product with one matrix.
  int across = 0;   ///< How many of them lie along dimension 2.
  Tensor ids;
  Shape result{};

  OUTBOARD_PORTABLE explicit operator bool() const { return experts != 0; }
  OUTBOARD_PORTABLE int rows() const { return static_cast<int>(result[1] * result[2] * result[3]); }
};

/// Up to `tile_rows` neighbours in sorted order, which have one expert.
struct alignas(16) ExpertTile {
  int expert;  ///< Negative for rows that have none, and so are zeros.
  int first;   ///< A multiple of 8.
  int rows;    ///< 0 in all tiles after the last.
};

/// Arrays in Context::work. A row's place among those of its expert may differ from run to run, so
/// its result must not depend on that.
struct SortedRows {
  int tile_count = 0;  ///< At most; 0 if nothing is sorted.
  int place_count = 0;
  uint64_t tiles_offset = 0;
  uint64_t rows_offset = 0;  ///< An int for each place; -1 in those that are not used.

  OUTBOARD_PORTABLE explicit operator bool() const { return tile_count != 0; }
};

SortedRows add_row_sort(Launches& launches, const ExpertChoice& choice, int tile_rows);

/// For each token: output = the sum of its `used` rows, each times its factor, + addends.
struct Mixture {
  const float* rows;
  const float* factors;
  std::array<const float*, 2> addends;
  float* output;
  int columns;
  int used;
  int tokens;
};

void add_mixture(Launches& launches, const Mixture& mixture);

}  // namespace outboard::gpu
