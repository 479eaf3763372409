// Rows of any type and stride as arrays of floats, and loops over them.
#pragma once

#include <algorithm>
#include <array>

#include "device/cpu/machine.h"
#include "tensor/tensor.h"

namespace outboard::cpu {

/// Long rows go through buffers of this many floats: whole blocks of any format.
inline constexpr int64_t kPieceElements = 1024;
using PieceBuffer = std::array<float, kPieceElements>;

struct RowIndex {
  int64_t i1;
  int64_t i2;
  int64_t i3;
};

inline RowIndex row_index(const Layout& layout, int64_t row) {
  const int64_t plane = row / layout.shape[1];
  return {row % layout.shape[1], plane % layout.shape[2], plane / layout.shape[2]};
}

inline std::byte* row_at(const Tensor& tensor, RowIndex at) {
  return tensor.row(at.i1, at.i2, at.i3);
}

/// For an input that repeats.
inline std::byte* wrapped_row(const Tensor& tensor, RowIndex at) {
  return tensor.row(at.i1 % tensor.shape[1], at.i2 % tensor.shape[2], at.i3 % tensor.shape[3]);
}

/// Elements `first` to `first + count` of a row: whole blocks.
struct Piece {
  int64_t first;
  int64_t count;
};

/// Reads and writes the rows of one tensor.
class RowAccess {
 public:
  RowAccess(const Machine& machine, const Layout& layout);

  bool is_float_array() const { return type_ == Type::f32 && dense_; }
  bool is_dense() const { return dense_; }
  std::byte* address(std::byte* row, int64_t column) const {
    return row + (block_elements_ == 1 ? column : column / block_elements_) * stride_;
  }

  /// Decodes the same piece of `rows` neighbouring rows.
  void decode(std::byte* row, Piece piece, float* to, int64_t rows = 1,
              int64_t to_stride = 0) const;
  /// The floats where they are, if they can be used there, or else in `buffer`.
  const float* read(std::byte* row, Piece piece, float* buffer) const;
  /// Where to compute a result so that `write` has least to do.
  float* place(std::byte* row, Piece piece, float* buffer) const {
    return is_float_array() ? reinterpret_cast<float*>(row) + piece.first : buffer;
  }
  void write(const float* values, std::byte* row, Piece piece) const;

 private:
  const simd::RowRoutines* simd_;
  Type type_;
  int block_elements_;
  bool dense_;
  int64_t stride_;
  int64_t row_stride_;
};

/// Calls `visit(item, thread)` for items of about `elements` elements each. Little work stays on
/// the calling thread, where it costs less than handing it out.
template <typename Visitor>
void for_each_item(const Machine& machine, int64_t items, int64_t elements, const Visitor& visit) {
  constexpr int64_t kTaskElements = 16384;
  constexpr int64_t kItemOverhead = 32;
  const int64_t batch = divide_up(kTaskElements, elements + kItemOverhead);
  machine.pool->for_each(divide_up(items, batch), [&](int64_t task, int thread) {
    const int64_t end = std::min(items, (task + 1) * batch);
    for (int64_t item = task * batch; item < end; ++item) visit(item, thread);
  });
}

template <typename Visitor>
void for_each_piece(int64_t columns, const Visitor& visit) {
  for (int64_t first = 0; first < columns; first += kPieceElements) {
    visit(Piece{first, std::min(kPieceElements, columns - first)});
  }
}

/// Calls `visit(row, piece)` for all of a tensor, on all threads.
template <typename Visitor>
void for_each_row_piece(const Machine& machine, const Layout& layout, const Visitor& visit) {
  const int64_t columns = layout.columns();
  const int64_t pieces = divide_up(columns, kPieceElements);
  for_each_item(machine, layout.rows() * pieces, columns / pieces,
                [&](int64_t item, int /*thread*/) {
                  const int64_t first = item % pieces * kPieceElements;
                  visit(item / pieces, Piece{first, std::min(kPieceElements, columns - first)});
                });
}

}  // namespace outboard::cpu
