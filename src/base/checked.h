#pragma once

#include <concepts>

#include "base/error.h"

namespace outboard {

/// Arithmetic on sizes that a peer chose: overflow is an invalid argument, not a wrap.
template <std::integral T>
T checked_add(T left, T right) {
  T sum{};
  require(!__builtin_add_overflow(left, right, &sum), "the size {} + {} overflows", left, right);
  return sum;
}

template <std::integral T>
T checked_multiply(T left, T right) {
  T product{};
  require(!__builtin_mul_overflow(left, right, &product), "the size {} x {} overflows", left,
          right);
  return product;
}

}  // namespace outboard
