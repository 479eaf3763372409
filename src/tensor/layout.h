#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "base/portable.h"
#include "tensor/type.h"

namespace outboard {

inline constexpr int kRank = 4;

/// Extents, fastest first. Dimension 0 runs along a row; unused dimensions are 1.
using Shape = std::array<int64_t, kRank>;

/// Where the elements of a tensor lie, relative to its first one.
struct Layout {
  Type type = Type::f32;
  Shape shape{};
  std::array<int64_t, kRank> strides{};  ///< Bytes; along a quantised row, from block to block.

  /// Rows one after another without gaps. Throws if the size overflows.
  static Layout dense(Type type, const Shape& shape);

  OUTBOARD_PORTABLE int64_t columns() const { return shape[0]; }
  OUTBOARD_PORTABLE int64_t rows() const { return shape[1] * shape[2] * shape[3]; }
  OUTBOARD_PORTABLE int64_t elements() const { return columns() * rows(); }
  bool empty() const { return shape[0] == 0 || shape[1] == 0 || shape[2] == 0 || shape[3] == 0; }

  OUTBOARD_PORTABLE int64_t row_offset(int64_t i1, int64_t i2, int64_t i3) const {
    return i1 * strides[1] + i2 * strides[2] + i3 * strides[3];
  }
  /// Rows counted through dimensions 1 to 3.
  OUTBOARD_PORTABLE int64_t row_offset(int64_t row) const {
    const int64_t plane = row / shape[1];
    return row_offset(row % shape[1], plane % shape[2], plane / shape[2]);
  }

  /// Bytes of one row without gaps.
  int64_t row_bytes() const;
  /// Bytes from the first element to the end of the last. Throws if that overflows.
  int64_t span_bytes() const;
  bool has_dense_rows() const;
  bool is_dense() const;
  /// Whether rows are dense and a multiple of `bytes` apart.
  bool has_row_pitch(int64_t bytes) const;

  bool operator==(const Layout&) const = default;
};

/// "[4096, 32]", without trailing ones.
std::string to_string(const Shape& shape);
/// "q4_k[4096, 14336]"
std::string to_string(const Layout& layout);

}  // namespace outboard
