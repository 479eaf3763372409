#pragma once

#include "tensor/blocks/grid.h"
#include "tensor/blocks/grids/iq3_xxs.h"

namespace outboard {

/// An f16 factor, 64 points, then for each group four times seven signs and a nibble of scale.
struct IQ3_XXS : ThreeBitGrid {
  static constexpr Type kType = Type::iq3_xxs;
  static constexpr const char* kName = "iq3_xxs";
  static constexpr int kBytes = 98;
  static constexpr int kHeaderBytes = kBytes;

  static OUTBOARD_PORTABLE auto grid() { return iq3_xxs_grid(); }
  static OUTBOARD_PORTABLE int point(const uint8_t* block, int group, int index) {
    return read_field(block + 2 + 8 * group, 8 * index, 8);
  }
  static OUTBOARD_PORTABLE int signs(const uint8_t* block, int group, int octet) {
    return with_even_parity(read_field(block + 66 + 4 * group, 7 * octet, 7));
  }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* block, int span) {
    return odd_scale(load_f16(block), read_field(block + 66 + 4 * span, 28, 4), 0.25F);
  }
  static OUTBOARD_PORTABLE constexpr int code_book(int code) {
    const int magnitude = (code & 7) == 7 ? 62 : 8 * (code & 7) + 4;
    return code < 8 ? magnitude : -magnitude;
  }
};

}  // namespace outboard
