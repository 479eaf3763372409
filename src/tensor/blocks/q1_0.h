#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// An f16 scale, then 128 signs.
struct Q1_0 : BlockDefaults {
  static constexpr Type kType = Type::q1_0;
  static constexpr const char* kName = "q1_0";
  static constexpr int kElements = 128;
  static constexpr int kBytes = 18;
  static constexpr int kHeaderBytes = 2;
  static constexpr int kLowBits = 1;
  static constexpr int kZeroPoint = 1;
  static constexpr int kLevelStep = 2;

  static OUTBOARD_PORTABLE int low_bit(int element) { return 16 + element; }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    return {load_f16(header), 0};
  }
};

}  // namespace outboard
