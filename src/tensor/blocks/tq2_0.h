#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// 256 pairs of bits for the levels -1, 0 and 1, then an f16 scale.
struct TQ2_0 : BlockDefaults {
  static constexpr Type kType = Type::tq2_0;
  static constexpr const char* kName = "tq2_0";
  static constexpr int kElements = 256;
  static constexpr int kBytes = 66;
  static constexpr int kHeaderOffset = 64;
  static constexpr int kHeaderBytes = 2;
  static constexpr int kLowBits = 2;
  static constexpr int kZeroPoint = 1;

  static OUTBOARD_PORTABLE int low_bit(int element) { return interleaved_pair_bit(0, element); }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    return {load_f16(header), 0};
  }
};

}  // namespace outboard
