#pragma once

#include "tensor/blocks/encode.h"

namespace outboard {

/// An f16 scale, then 32 nibbles.
struct Q4_0 : BlockDefaults {
  static constexpr Type kType = Type::q4_0;
  static constexpr const char* kName = "q4_0";
  static constexpr int kBytes = 18;
  static constexpr int kHeaderBytes = 2;
  static constexpr int kZeroPoint = 8;

  static OUTBOARD_PORTABLE int low_bit(int element) { return split_nibble_bit(2, element); }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    return {load_f16(header), 0};
  }
  static OUTBOARD_PORTABLE void encode(const float* values, uint8_t* block) {
    encode_around_zero<Q4_0>(values, block);
  }
};

}  // namespace outboard
