#pragma once

#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/experts.h"
#include "graph/op.h"

namespace outboard::gpu {

/// Not yet bounded. It bypasses the first-level cache, which so never holds a stale id.
OUTBOARD_DEVICE int id_at(const ExpertChoice& choice, RowIndex at) {
  if (const Tensor& ids = choice.ids) {
    return load_from_peer(
        reinterpret_cast<const int*>(ids.data + at.i1 * ids.strides[0] + at.i2 * ids.strides[1]));
  }
  const int along = choice.experts / choice.across;
  return at.i2 / (static_cast<int>(choice.result[2]) / choice.across) +
         at.i3 / (static_cast<int>(choice.result[3]) / along) * choice.across;
}

OUTBOARD_DEVICE bool names_expert(const ExpertChoice& choice, int id) {
  return id >= 0 && id < choice.experts;
}

/// kNoExpert, and a fault, for an id that is out of range.
OUTBOARD_DEVICE int bounded(const ExpertChoice& choice, int id, const Context& context) {
  if (names_expert(choice, id)) return id;
  if (id != kNoExpert) *context.index_fault = 1;
  return kNoExpert;
}

OUTBOARD_DEVICE ExpertTile tile_at(const SortedRows& sorted, int index, const Context& context) {
  return reinterpret_cast<const ExpertTile*>(context.work + sorted.tiles_offset)[index];
}

OUTBOARD_DEVICE int place_of_row(const SortedRows& sorted, int row, const Context& context) {
  return reinterpret_cast<const int*>(context.work + sorted.places_offset)[row];
}

OUTBOARD_DEVICE int row_at_place(const SortedRows& sorted, int place, const Context& context) {
  return reinterpret_cast<const int*>(context.work + sorted.rows_offset)[place];
}

}  // namespace outboard::gpu
