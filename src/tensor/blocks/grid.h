// Formats whose codes come four or eight at a time, as a point of a fixed grid.
//
// A point has a digit for each of its n elements: byte i holds that of element i in its low nibble,
// and that of element n / 2 + i in its high one. An element's code is its digit with a sign bit
// above it, and the code book makes a level of that. For each group of 32 elements a format gives
//
//     point(block, group, index)   the number of the group's index-th point in grid()
//     signs(block, group, octet)   a bit for each of eight elements; with kSharedSign, one for all
//
// Scales lie among these fields, so the whole block counts as its header.
#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

struct GridDefaults : BlockDefaults {
  static constexpr int kElements = 256;
  static constexpr int kLowBits = 0;
  static constexpr int kPointElements = 8;
  static constexpr int kDigitBits = 2;
  static constexpr bool kSharedSign = false;
};

/// The levels are eight times -1, 0 or 1, shifted up or down by one.
struct TernaryGrid : GridDefaults {
  static constexpr bool kSharedSign = true;

  static OUTBOARD_PORTABLE constexpr int code_book(int code) {
    return 8 * ((code & 3) - 1) + (code < 4 ? 1 : -1);
  }
};

struct TwoBitGrid : GridDefaults {
  static OUTBOARD_PORTABLE constexpr int code_book(int code) {
    const int magnitude = (code & 3) == 0 ? 8 : 18 * (code & 3) + 7;  // 8, 25 or 43
    return code < 4 ? magnitude : -magnitude;
  }
};

struct ThreeBitGrid : GridDefaults {
  static constexpr int kPointElements = 4;
  static constexpr int kDigitBits = 3;
};

/// Reads in words of 16 bits, so that neighbouring fields share their loads.
OUTBOARD_PORTABLE int read_field(const uint8_t* words, int position, int count) {
  const uint8_t* first = words + (position >> 4) * 2;
  uint32_t bits = load<uint16_t>(first);
  if ((position & 15) + count > 16) bits |= uint32_t{load<uint16_t>(first + 2)} << 16;
  return static_cast<int>(bits >> (position & 15) & ((1U << count) - 1));
}

OUTBOARD_PORTABLE int read_nibble(const uint8_t* bytes, int index) {
  return bytes[index >> 1] >> (index & 1) * 4 & 15;
}

/// Adds the eighth sign, which makes the number of negative elements even.
OUTBOARD_PORTABLE int with_even_parity(int seven_signs) {
#if defined(__CUDA_ARCH__)
  return seven_signs | (__popc(seven_signs) & 1) << 7;
#else
  return seven_signs | __builtin_parity(seven_signs) << 7;
#endif
}

OUTBOARD_PORTABLE Affine odd_scale(float factor, int field, float unit) {
  return {factor * unit * static_cast<float>(2 * field + 1), 0};
}

}  // namespace outboard
