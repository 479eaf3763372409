#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// A power of two as scale, then 32 floats of four bits: the Open Compute Project's MXFP4.
struct MXFP4 : BlockDefaults {
  static constexpr Type kType = Type::mxfp4;
  static constexpr const char* kName = "mxfp4";
  static constexpr int kBytes = 17;
  static constexpr int kHeaderBytes = 1;

  static OUTBOARD_PORTABLE int low_bit(int element) { return split_nibble_bit(1, element); }

  /// 2^(byte - 128), which is subnormal for the first two.
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    const uint32_t exponent = header[0];
    return {reinterpret_bits<float>(exponent < 2 ? 0x00200000U << exponent : (exponent - 1) << 23),
            0};
  }

  /// Twice the float's value, so that it is whole: 0 1 2 3 4 6 8 12, then their negatives.
  static OUTBOARD_PORTABLE constexpr int code_book(int code) {
    const auto magnitude = static_cast<int>(0xc8643210U >> (code & 7) * 4 & 15);
    return code < 8 ? magnitude : -magnitude;
  }
};

}  // namespace outboard
