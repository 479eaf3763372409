#pragma once

#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/experts.h"
#include "graph/op.h"

namespace outboard::gpu {

OUTBOARD_DEVICE const int* id_address(const Tensor& ids, int slot, int token) {
  return reinterpret_cast<const int*>(ids.data + slot * ids.strides[0] + token * ids.strides[1]);
}

/// In a batched product: how many matrices of the result share one of weights, along each
/// dimension.
struct BatchShares {
  int along2;
  int along3;

  OUTBOARD_DEVICE explicit BatchShares(const ExpertChoice& choice)
      : along2(static_cast<int>(choice.result[2]) / choice.across),
        along3(static_cast<int>(choice.result[3]) / (choice.experts / choice.across)) {}
};

OUTBOARD_DEVICE int matrix_of_row(const ExpertChoice& choice, RowIndex at) {
  const BatchShares shares(choice);
  return at.i2 / shares.along2 + at.i3 / shares.along3 * choice.across;
}

/// The inverse: of the rows of the result that a matrix serves, number `index`.
OUTBOARD_DEVICE int row_of_matrix(const ExpertChoice& choice, int matrix, int index) {
  const BatchShares shares(choice);
  const int run = static_cast<int>(choice.result[1]) * shares.along2;
  const int i3 = matrix / choice.across * shares.along3 + index / run;
  return (i3 * choice.across + matrix % choice.across) * run + index % run;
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

OUTBOARD_DEVICE int row_at_place(const SortedRows& sorted, int place, const Context& context) {
  return reinterpret_cast<const int*>(context.work + sorted.rows_offset)[place];
}

}  // namespace outboard::gpu
