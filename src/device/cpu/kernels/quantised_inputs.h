// The inputs of products with packed weights.
#pragma once

#include "device/cpu/kernels/row_access.h"

namespace outboard::cpu {

/// Up to here, decoding the weights anew for each input is quicker than filling a tile.
inline constexpr int64_t kMostSingleInputs = 2;

/// Group i of the row goes to `to[i * stride]`.
inline void quantise_row(const Machine& machine, const RowAccess& access, std::byte* row,
                         int64_t columns, simd::Group* to, int64_t stride) {
  for_each_piece(columns, [&](Piece piece) {
    PieceBuffer buffer;
    machine.simd->quantised.quantise(access.read(row, piece, buffer.data()),
                                     piece.count / simd::kGroupElements,
                                     to + piece.first / simd::kGroupElements * stride, stride);
  });
}

}  // namespace outboard::cpu
