#pragma once

#include "tensor/blocks/encode.h"

namespace outboard {

/// An f16 scale and offset, 32 high bits, then 32 nibbles.
struct Q5_1 : BlockDefaults {
  static constexpr Type kType = Type::q5_1;
  static constexpr const char* kName = "q5_1";
  static constexpr int kBytes = 24;
  static constexpr int kHeaderBytes = 4;
  static constexpr int kHighBits = 1;
  static constexpr bool kHasOffset = true;

  static OUTBOARD_PORTABLE int low_bit(int element) { return split_nibble_bit(8, element); }
  static OUTBOARD_PORTABLE int high_bit(int element) { return 4 * 8 + element; }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    return {load_f16(header), load_f16(header + 2)};
  }
  static OUTBOARD_PORTABLE void encode(const float* values, uint8_t* block) {
    encode_range<Q5_1>(values, block);
  }
};

}  // namespace outboard
