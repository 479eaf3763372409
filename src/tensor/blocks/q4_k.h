#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// Two f16 factors, a 6-bit scale and minimum for each 32 elements, then 256 nibbles.
struct Q4_K : BlockDefaults {
  static constexpr Type kType = Type::q4_k;
  static constexpr const char* kName = "q4_k";
  static constexpr int kElements = 256;
  static constexpr int kBytes = 144;
  static constexpr int kHeaderBytes = 16;
  static constexpr bool kHasOffset = true;

  /// Each 32 bytes hold one span in their low nibbles and the next in their high ones.
  static OUTBOARD_PORTABLE int low_bit(int element) {
    return (16 + element / 64 * 32 + element % 32) * 8 + element / 32 % 2 * 4;
  }

  /// Spans 0 to 3 own the low six bits of eight bytes. Spans 4 to 7 get the two spare bits of those
  /// bytes, and their low nibbles from the last four.
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int span) {
    const uint8_t* column = header + 4 + span % 4;
    int scale = column[0];
    int minimum = column[4];
    if (span < 4) {
      scale &= 63;
      minimum &= 63;
    } else {
      scale = (scale >> 2 & 0x30) | (column[8] & 15);
      minimum = (minimum >> 2 & 0x30) | (column[8] >> 4);
    }
    return {load_f16(header) * static_cast<float>(scale),
            -(load_f16(header + 2) * static_cast<float>(minimum))};
  }
};

}  // namespace outboard
