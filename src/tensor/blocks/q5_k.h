#pragma once

#include "tensor/blocks/q4_k.h"

namespace outboard {

/// Q4_K with 32 bytes of high bits between the header and the nibbles.
struct Q5_K : Q4_K {
  static constexpr Type kType = Type::q5_k;
  static constexpr const char* kName = "q5_k";
  static constexpr int kBytes = 176;
  static constexpr int kHighBits = 1;

  static OUTBOARD_PORTABLE int low_bit(int element) { return 32 * 8 + Q4_K::low_bit(element); }
  static OUTBOARD_PORTABLE int high_bit(int element) {
    return (16 + element % 32) * 8 + element / 32;
  }
};

}  // namespace outboard
