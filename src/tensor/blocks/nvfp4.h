#pragma once

#include "tensor/blocks/f8_e4m3.h"
#include "tensor/blocks/mxfp4.h"

namespace outboard {

/// An unsigned float of eight bits as scale for each 16 elements, then 64 floats of four bits.
struct NVFP4 : BlockDefaults {
  static constexpr Type kType = Type::nvfp4;
  static constexpr const char* kName = "nvfp4";
  static constexpr int kElements = 64;
  static constexpr int kScaleSpan = 16;
  static constexpr int kBytes = 36;
  static constexpr int kHeaderBytes = 4;

  static OUTBOARD_PORTABLE int low_bit(int element) {
    return (4 + element / 16 * 8 + element % 8) * 8 + element / 8 % 2 * 4;
  }
  /// ggml reads the scale 0x7f, a NaN, as zero.
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int span) {
    return {header[span] == 0x7f ? 0 : e4m3_magnitude(header[span]) * 0.5F, 0};
  }
  static OUTBOARD_PORTABLE constexpr int code_book(int code) { return MXFP4::code_book(code); }
};

}  // namespace outboard
