#pragma once

#include "tensor/blocks/grid.h"
#include "tensor/blocks/grids/iq2_xs.h"

namespace outboard {

/// An f16 factor, nine bits of point and seven signs for each octet, then 16 nibbles of scale.
struct IQ2_XS : TwoBitGrid {
  static constexpr Type kType = Type::iq2_xs;
  static constexpr const char* kName = "iq2_xs";
  static constexpr int kBytes = 74;
  static constexpr int kHeaderBytes = kBytes;
  static constexpr int kScaleSpan = 16;

  static OUTBOARD_PORTABLE auto grid() { return iq2_xs_grid(); }
  static OUTBOARD_PORTABLE int point(const uint8_t* block, int group, int index) {
    return read_field(block + 2 + 8 * group, 16 * index, 9);
  }
  static OUTBOARD_PORTABLE int signs(const uint8_t* block, int group, int octet) {
    return with_even_parity(read_field(block + 2 + 8 * group, 16 * octet + 9, 7));
  }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* block, int span) {
    return odd_scale(load_f16(block), read_nibble(block + 66, span), 0.125F);
  }
};

}  // namespace outboard
