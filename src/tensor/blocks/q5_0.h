#pragma once

#include "tensor/blocks/encode.h"

namespace outboard {

/// An f16 scale, 32 high bits, then 32 nibbles.
struct Q5_0 : BlockDefaults {
  static constexpr Type kType = Type::q5_0;
  static constexpr const char* kName = "q5_0";
  static constexpr int kBytes = 22;
  static constexpr int kHeaderBytes = 2;
  static constexpr int kHighBits = 1;
  static constexpr int kZeroPoint = 16;

  static OUTBOARD_PORTABLE int low_bit(int element) { return split_nibble_bit(6, element); }
  static OUTBOARD_PORTABLE int high_bit(int element) { return 2 * 8 + element; }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    return {load_f16(header), 0};
  }
  static OUTBOARD_PORTABLE void encode(const float* values, uint8_t* block) {
    encode_around_zero<Q5_0>(values, block);
  }
};

}  // namespace outboard
