#pragma once

#include "tensor/blocks/encode.h"

namespace outboard {

/// An f16 scale and offset, then 32 nibbles.
struct Q4_1 : BlockDefaults {
  static constexpr Type kType = Type::q4_1;
  static constexpr const char* kName = "q4_1";
  static constexpr int kBytes = 20;
  static constexpr int kHeaderBytes = 4;
  static constexpr bool kHasOffset = true;

  static OUTBOARD_PORTABLE int low_bit(int element) { return split_nibble_bit(4, element); }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    return {load_f16(header), load_f16(header + 2)};
  }
  static OUTBOARD_PORTABLE void encode(const float* values, uint8_t* block) {
    encode_range<Q4_1>(values, block);
  }
};

}  // namespace outboard
