#pragma once

#include "tensor/blocks/grid.h"
#include "tensor/blocks/grids/iq2_xxs.h"

namespace outboard {

/// An f16 factor, then for each group four points, four times seven signs, and a nibble of scale.
struct IQ2_XXS : TwoBitGrid {
  static constexpr Type kType = Type::iq2_xxs;
  static constexpr const char* kName = "iq2_xxs";
  static constexpr int kBytes = 66;
  static constexpr int kHeaderBytes = kBytes;

  static OUTBOARD_PORTABLE auto grid() { return iq2_xxs_grid(); }
  static OUTBOARD_PORTABLE int point(const uint8_t* block, int group, int index) {
    return read_field(block + 2 + 8 * group, 8 * index, 8);
  }
  static OUTBOARD_PORTABLE int signs(const uint8_t* block, int group, int octet) {
    return with_even_parity(read_field(block + 6 + 8 * group, 7 * octet, 7));
  }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* block, int span) {
    return odd_scale(load_f16(block), read_field(block + 6 + 8 * span, 28, 4), 0.125F);
  }
};

}  // namespace outboard
