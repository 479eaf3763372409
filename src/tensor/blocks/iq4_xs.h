#pragma once

#include "tensor/blocks/iq4_nl.h"

namespace outboard {

/// An f16 factor, six bits of scale for each 32 elements, then 256 nibbles with IQ4_NL's code book.
struct IQ4_XS : BlockDefaults {
  static constexpr Type kType = Type::iq4_xs;
  static constexpr const char* kName = "iq4_xs";
  static constexpr int kElements = 256;
  static constexpr int kBytes = 136;
  static constexpr int kHeaderBytes = 8;

  static OUTBOARD_PORTABLE int low_bit(int element) {
    return split_nibble_bit(8 + element / 32 * 16, element % 32);
  }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int span) {
    const int low = header[4 + (span >> 1)] >> (span & 1) * 4 & 15;
    const int high = load<uint16_t>(header + 2) >> 2 * span & 3;
    return {load_f16(header) * static_cast<float>((high << 4 | low) - 32), 0};
  }
  static OUTBOARD_PORTABLE constexpr int code_book(int code) { return IQ4_NL::code_book(code); }
};

}  // namespace outboard
