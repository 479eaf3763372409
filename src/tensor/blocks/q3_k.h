#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// 256 high bits, 256 pairs of low bits, six bits of scale for each 16 elements, an f16 factor.
struct Q3_K : BlockDefaults {
  static constexpr Type kType = Type::q3_k;
  static constexpr const char* kName = "q3_k";
  static constexpr int kElements = 256;
  static constexpr int kScaleSpan = 16;
  static constexpr int kBytes = 110;
  static constexpr int kHeaderOffset = 96;
  static constexpr int kHeaderBytes = 14;
  static constexpr int kLowBits = 2;
  static constexpr int kHighBits = 1;
  static constexpr int kZeroPoint = 4;

  static OUTBOARD_PORTABLE int low_bit(int element) { return interleaved_pair_bit(32, element); }
  static OUTBOARD_PORTABLE int high_bit(int element) { return element % 32 * 8 + element / 32; }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int span) {
    const int low = header[span & 7] >> (span >> 3) * 4 & 15;
    const int high = header[8 + (span & 3)] >> (span >> 2) * 2 & 3;
    return {load_f16(header + 12) * static_cast<float>((high << 4 | low) - 32), 0};
  }
};

}  // namespace outboard
