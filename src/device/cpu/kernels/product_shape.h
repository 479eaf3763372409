#pragma once

#include "tensor/tensor.h"

namespace outboard::cpu {

/// A batched product as one plain product for each matrix of weights. All rows of x that a matrix
/// serves count as its inputs, so that it is read once for all of them.
struct ProductShape {
  ProductShape(const Layout& weights, const Layout& x)
      : depth(x.shape[0]),
        matrices(weights.shape[2] * weights.shape[3]),
        inputs(x.rows() / matrices),
        across_(weights.shape[2]),
        shared2_(x.shape[2] / weights.shape[2]),
        shared3_(x.shape[3] / weights.shape[3]) {}

  /// The row of x, or of the result, for one input of one matrix.
  std::byte* row(const Tensor& tensor, int64_t matrix, int64_t input) const {
    if (matrices == 1 && inputs == tensor.shape[1]) return tensor.row(input, 0, 0);
    const int64_t plane = input / tensor.shape[1];
    return tensor.row(input % tensor.shape[1], matrix % across_ * shared2_ + plane % shared2_,
                      matrix / across_ * shared3_ + plane / shared2_);
  }

  int64_t depth;
  int64_t matrices;
  int64_t inputs;

 private:
  int64_t across_;
  int64_t shared2_;
  int64_t shared3_;
};

/// The size of the fewest equal parts, of at most about `most`, that are multiples of `unit`.
inline int64_t even_part(int64_t count, int64_t most, int64_t unit) {
  return round_up(divide_up(count, divide_up(count, most)), unit);
}

}  // namespace outboard::cpu
