#pragma once

#include "tensor/blocks/grid.h"
#include "tensor/blocks/grids/iq3_s.h"

namespace outboard {

/// An f16 factor, the low bytes of 64 points, their high bits, 256 signs, and 8 nibbles of scale.
struct IQ3_S : ThreeBitGrid {
  static constexpr Type kType = Type::iq3_s;
  static constexpr const char* kName = "iq3_s";
  static constexpr int kBytes = 110;
  static constexpr int kHeaderBytes = kBytes;

  static OUTBOARD_PORTABLE auto grid() { return iq3_s_grid(); }
  static OUTBOARD_PORTABLE int point(const uint8_t* block, int group, int index) {
    return read_field(block + 2 + 8 * group, 8 * index, 8) | (block[66 + group] >> index & 1) << 8;
  }
  static OUTBOARD_PORTABLE int signs(const uint8_t* block, int group, int octet) {
    return read_field(block + 74 + 4 * group, 8 * octet, 8);
  }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* block, int span) {
    return odd_scale(load_f16(block), read_nibble(block + 106, span), 1);
  }
  static OUTBOARD_PORTABLE constexpr int code_book(int code) {
    const int magnitude = 2 * (code & 7) + 1;
    return code < 8 ? magnitude : -magnitude;
  }
};

}  // namespace outboard
