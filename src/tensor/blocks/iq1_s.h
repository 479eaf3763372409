#pragma once

#include "tensor/blocks/grid.h"
#include "tensor/blocks/grids/iq1.h"

namespace outboard {

/// An f16 factor, the low bytes of 32 points, then for each group its points' three high bits,
/// three bits of scale, and the sign of its shift.
struct IQ1_S : TernaryGrid {
  static constexpr Type kType = Type::iq1_s;
  static constexpr const char* kName = "iq1_s";
  static constexpr int kBytes = 50;
  static constexpr int kHeaderBytes = kBytes;

  static OUTBOARD_PORTABLE auto grid() { return iq1_grid(); }
  static OUTBOARD_PORTABLE int point(const uint8_t* block, int group, int index) {
    return read_field(block + 2 + 4 * group, 8 * index, 8) |
           read_field(block + 34 + 2 * group, 3 * index, 3) << 8;
  }
  static OUTBOARD_PORTABLE int signs(const uint8_t* block, int group, int /*octet*/) {
    return read_field(block + 34 + 2 * group, 15, 1);
  }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* block, int span) {
    return odd_scale(load_f16(block), read_field(block + 34 + 2 * span, 12, 3), 0.125F);
  }
};

}  // namespace outboard
