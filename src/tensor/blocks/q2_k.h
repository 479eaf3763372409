#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// A nibble each of scale and minimum for every 16 elements, 256 pairs of bits, two f16 factors.
struct Q2_K : BlockDefaults {
  static constexpr Type kType = Type::q2_k;
  static constexpr const char* kName = "q2_k";
  static constexpr int kElements = 256;
  static constexpr int kScaleSpan = 16;
  static constexpr int kBytes = 84;
  static constexpr int kHeaderBytes = 20;
  static constexpr int kHeaderGapAt = 16;
  static constexpr int kHeaderGap = 64;
  static constexpr int kLowBits = 2;
  static constexpr bool kHasOffset = true;

  static OUTBOARD_PORTABLE int low_bit(int element) { return interleaved_pair_bit(16, element); }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int span, int gap = 0) {
    const uint8_t* factors = header + kHeaderGapAt + gap;
    return {load_f16(factors) * static_cast<float>(header[span] & 15),
            -(load_f16(factors + 2) * static_cast<float>(header[span] >> 4))};
  }
};

}  // namespace outboard
