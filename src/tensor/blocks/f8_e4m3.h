#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// Of the low seven bits. In the right place in an f16 they lack only a larger bias.
OUTBOARD_PORTABLE float e4m3_magnitude(uint8_t bits) {
  return f16_to_float(static_cast<uint16_t>((bits & 0x7f) << 7)) * 0x1p8F;
}

/// One float with a sign, four bits of exponent and three of fraction, up to 448 and without
/// infinities. As a block it is a scale for the level 1.
struct F8_E4M3 : BlockDefaults {
  static constexpr Type kType = Type::f8_e4m3;
  static constexpr const char* kName = "f8_e4m3";
  static constexpr int kElements = 1;
  static constexpr int kScaleSpan = 1;
  static constexpr int kBytes = 1;
  static constexpr int kHeaderBytes = 1;
  static constexpr int kLowBits = 0;
  static constexpr int kNan = 0x7f;

  static OUTBOARD_PORTABLE int code(const uint8_t* /*block*/, int /*element*/) { return 1; }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    const float magnitude = (header[0] & kNan) == kNan ? NAN : e4m3_magnitude(header[0]);
    return {header[0] < 0x80 ? magnitude : -magnitude, 0};
  }

  /// Rounds to nearest, ties to even, and saturates.
  static OUTBOARD_PORTABLE void encode(const float* values, uint8_t* block) {
    const auto given = reinterpret_bits<uint32_t>(values[0]);
    const float magnitude = fminf(fabsf(values[0]), 448);
    const auto bits = reinterpret_bits<uint32_t>(magnitude);
    const uint32_t narrow = magnitude < 0x1p-6F
                                ? static_cast<uint32_t>(rintf(magnitude * 0x1p9F))
                                : (bits - 0x3c000000U + 0x7ffffU + (bits >> 20 & 1)) >> 20;
    block[0] = static_cast<uint8_t>(
        (given & 0x7fffffffU) > 0x7f800000U ? kNan : (given >> 24 & 0x80) | narrow);
  }
};

}  // namespace outboard
