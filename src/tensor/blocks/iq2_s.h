#pragma once

#include "tensor/blocks/grid.h"
#include "tensor/blocks/grids/iq2_s.h"

namespace outboard {

/// An f16 factor, the low bytes of 32 points, 256 signs, the points' two high bits, and 16 nibbles
/// of scale.
struct IQ2_S : TwoBitGrid {
  static constexpr Type kType = Type::iq2_s;
  static constexpr const char* kName = "iq2_s";
  static constexpr int kBytes = 82;
  static constexpr int kHeaderBytes = kBytes;
  static constexpr int kScaleSpan = 16;

  static OUTBOARD_PORTABLE auto grid() { return iq2_s_grid(); }
  static OUTBOARD_PORTABLE int point(const uint8_t* block, int group, int index) {
    return read_field(block + 2 + 4 * group, 8 * index, 8) | (block[66 + group] >> 2 * index & 3)
                                                                 << 8;
  }
  static OUTBOARD_PORTABLE int signs(const uint8_t* block, int group, int octet) {
    return read_field(block + 34 + 4 * group, 8 * octet, 8);
  }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* block, int span) {
    return odd_scale(load_f16(block), read_nibble(block + 74, span), 0.125F);
  }
};

}  // namespace outboard
