#pragma once

#include "device/cpu/kernels/row_access.h"

namespace outboard::cpu {

/// Dot products along the rows of weights of any type, as they lie in a tensor.
class RowDots {
 public:
  static constexpr int64_t kRowsAtOnce = 4;

  RowDots(const Machine& machine, const Tensor& weights)
      : floats_(machine.simd->floats), weights_(weights), access_(machine, weights) {}

  /// Writes `rows.count` sums for each of `count` inputs, which follow each other without gaps.
  void multiply(int64_t matrix, Piece rows, const float* inputs, int64_t count, float* sums) const {
    const int64_t depth = weights_.columns();
    std::byte* first = weights_.row(matrix * weights_.shape[1] + rows.first);
    const auto add = [&](const simd::Rows& some, Piece piece, float* to) {
      const simd::Rows x{Type::f32, reinterpret_cast<const std::byte*>(inputs + piece.first),
                         depth * int64_t{sizeof(float)}, count};
      floats_.add_dots(some, x, piece.count, to, rows.count);
    };
    std::fill_n(sums, count * rows.count, 0.0F);
    if (is_float(weights_.type) && access_.is_dense()) {
      add({weights_.type, first, weights_.strides[1], rows.count}, {0, depth}, sums);
      return;
    }
    std::array<float, kRowsAtOnce * kPieceElements> decoded;
    for (int64_t row = 0; row < rows.count; row += kRowsAtOnce) {
      const int64_t some = std::min(kRowsAtOnce, rows.count - row);
      for_each_piece(depth, [&](Piece piece) {
        access_.decode(first + row * weights_.strides[1], piece, decoded.data(), some,
                       kPieceElements);
        add({Type::f32, reinterpret_cast<const std::byte*>(decoded.data()), sizeof(PieceBuffer),
             some},
            piece, sums + row);
      });
    }
  }

 private:
  const simd::FloatRoutines& floats_;
  const Tensor& weights_;
  RowAccess access_;
};

}  // namespace outboard::cpu
