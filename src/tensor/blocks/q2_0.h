#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// An f16 scale, then 64 pairs of bits.
struct Q2_0 : BlockDefaults {
  static constexpr Type kType = Type::q2_0;
  static constexpr const char* kName = "q2_0";
  static constexpr int kElements = 64;
  static constexpr int kBytes = 18;
  static constexpr int kHeaderBytes = 2;
  static constexpr int kLowBits = 2;
  static constexpr int kZeroPoint = 1;

  static OUTBOARD_PORTABLE int low_bit(int element) { return 16 + 2 * element; }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    return {load_f16(header), 0};
  }
};

}  // namespace outboard
