#pragma once

#include "tensor/blocks/encode.h"

namespace outboard {

/// An f16 scale, then 32 nibbles that index a fixed code book, which ggml's authors chose.
struct IQ4_NL : BlockDefaults {
  static constexpr Type kType = Type::iq4_nl;
  static constexpr const char* kName = "iq4_nl";
  static constexpr int kBytes = 18;
  static constexpr int kHeaderBytes = 2;

  static OUTBOARD_PORTABLE int low_bit(int element) { return split_nibble_bit(2, element); }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    return {load_f16(header), 0};
  }

  /// -127 -104 -83 -65 -49 -35 -22 -10 1 13 25 38 53 69 89 113, as bytes that stay in registers.
  static OUTBOARD_PORTABLE constexpr int code_book(int code) {
    const uint64_t entries = code < 8 ? 0xf6eaddcfbfad9881ULL : 0x7159453526190d01ULL;
    return (static_cast<int>((entries >> (code % 8 * 8)) & 0xff) ^ 0x80) - 0x80;
  }

  /// Takes the nearest levels, then refits the scale by least squares weighted to large values.
  static OUTBOARD_PORTABLE void encode(const float* values, uint8_t* block) {
    const float inverse = inverse_or_zero(signed_peak(values) / static_cast<float>(code_book(0)));
    float correlation = 0;
    float energy = 0;
    for (int i = 0; i < kElements; ++i) {
      const float twice = 2 * values[i] * inverse;
      int code = 0;
      while (code < 15 && twice >= static_cast<float>(code_book(code) + code_book(code + 1)))
        ++code;
      write_code<IQ4_NL>(block, i, code);
      const auto chosen = static_cast<float>(code_book(code));
      const float weighted = values[i] * values[i] * chosen;
      correlation = fmaf(weighted, values[i], correlation);
      energy = fmaf(weighted, chosen, energy);
    }
    store(block, float_to_f16(energy > 0 ? correlation / energy : 0));
  }
};

}  // namespace outboard
