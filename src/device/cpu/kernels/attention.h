// What the two attention kernels share. Both walk the cells a tile at a time with a running
// softmax, pass over what is masked, and read a tile once for all the heads that use it.
#pragma once

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/scoring.h"

namespace outboard::cpu {

inline constexpr int64_t kTileCells = 64;

struct AttentionInputs {
  AttentionInputs(const Machine& machine, const Call& call)
      : q(call.inputs[0]),
        k(call.inputs[1]),
        v(call.inputs[2]),
        output(call.output),
        queries(machine, q),
        keys(machine, k),
        values(machine, v),
        results(machine, output),
        scoring(machine, call, 3),
        cells(k.shape[1]),
        group(q.shape[2] / k.shape[2]) {}

  /// The row of k or v that serves the query `at`: token, head and batch.
  std::byte* cell_row(const Tensor& cache, int64_t cell, RowIndex at) const {
    return cache.row(cell, at.i2 / group, at.i3 / (q.shape[3] / k.shape[3]));
  }
  void write_result(const float* row, RowIndex at) const {
    results.write(row, output.row(at.i2, at.i1, at.i3), {0, output.columns()});
  }

  const Tensor& q;
  const Tensor& k;
  const Tensor& v;
  const Tensor& output;
  RowAccess queries;
  RowAccess keys;
  RowAccess values;
  RowAccess results;
  Scoring scoring;
  int64_t cells;
  int64_t group;  ///< Heads of q for each head of k.
};

/// The part of a tile from the first cell that some row of a mask leaves open to the last.
class OpenCells {
 public:
  void include(const float* mask, int64_t count) {
    int64_t first = 0;
    while (first < first_ && first < count && mask[first] == kMasked) ++first;
    if (first == count) return;
    first_ = first;
    while (count > end_ && mask[count - 1] == kMasked) --count;
    end_ = std::max(end_, count);
  }
  Piece piece() const { return {first_, std::max<int64_t>(0, end_ - first_)}; }

 private:
  int64_t first_ = kTileCells;
  int64_t end_ = 0;
};

}  // namespace outboard::cpu
