#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// 256 nibbles, 256 pairs of high bits, a signed byte of scale for each 16 elements, an f16 factor.
struct Q6_K : BlockDefaults {
  static constexpr Type kType = Type::q6_k;
  static constexpr const char* kName = "q6_k";
  static constexpr int kElements = 256;
  static constexpr int kScaleSpan = 16;
  static constexpr int kBytes = 210;
  static constexpr int kHeaderOffset = 192;
  static constexpr int kHeaderBytes = 18;
  static constexpr int kHighBits = 2;
  static constexpr int kZeroPoint = 32;

  static OUTBOARD_PORTABLE int low_bit(int element) {
    return (element / 128 * 64 + element % 64) * 8 + element / 64 % 2 * 4;
  }
  static OUTBOARD_PORTABLE int high_bit(int element) { return interleaved_pair_bit(128, element); }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int span) {
    return {load_f16(header + 16) * static_cast<float>(load<int8_t>(header + span)), 0};
  }
};

}  // namespace outboard
