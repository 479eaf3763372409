#pragma once

#include "tensor/blocks/grid.h"
#include "tensor/blocks/grids/iq1.h"

namespace outboard {

/// The low bytes of 32 points, a nibble for each with its high bits and the sign of its shift, then
/// four words of 16 bits, each with four scales of three bits and a quarter of an f16 factor.
struct IQ1_M : TernaryGrid {
  static constexpr Type kType = Type::iq1_m;
  static constexpr const char* kName = "iq1_m";
  static constexpr int kBytes = 56;
  static constexpr int kHeaderBytes = kBytes;
  static constexpr int kScaleSpan = 16;

  static OUTBOARD_PORTABLE auto grid() { return iq1_grid(); }
  static OUTBOARD_PORTABLE int point(const uint8_t* block, int group, int index) {
    return read_field(block + 4 * group, 8 * index, 8) |
           read_field(block + 32 + 2 * group, 4 * index, 3) << 8;
  }
  static OUTBOARD_PORTABLE int signs(const uint8_t* block, int group, int octet) {
    return read_field(block + 32 + 2 * group, 4 * octet + 3, 1);
  }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* block, int span) {
    const uint8_t* words = block + 48;
    const int factor = read_field(words, 12, 4) | read_field(words, 28, 4) << 4 |
                       read_field(words, 44, 4) << 8 | read_field(words, 60, 4) << 12;
    const int scale = load<uint16_t>(words + 2 * (span >> 2)) >> 3 * (span & 3) & 7;
    return odd_scale(f16_to_float(static_cast<uint16_t>(factor)), scale, 0.125F);
  }
};

}  // namespace outboard
