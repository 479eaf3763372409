#pragma once

#include "tensor/blocks/encode.h"

namespace outboard {

/// An f16 scale, then 32 signed bytes.
struct Q8_0 : BlockDefaults {
  static constexpr Type kType = Type::q8_0;
  static constexpr const char* kName = "q8_0";
  static constexpr int kBytes = 34;
  static constexpr int kHeaderBytes = 2;
  static constexpr int kLowBits = 8;

  static OUTBOARD_PORTABLE int low_bit(int element) { return (2 + element) * 8; }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    return {load_f16(header), 0};
  }

  /// ggml's encoders differ at ties. This rounds as the one for AVX does.
  static OUTBOARD_PORTABLE void encode(const float* values, uint8_t* block) {
    const float peak = fabsf(signed_peak(values));
    const float inverse = peak != 0 ? 127 / peak : 0;
    store(block, float_to_f16(peak / 127));
    for (int i = 0; i < kElements; ++i) {
      const float code = fminf(fmaxf(rintf(values[i] * inverse), -127), 127);
      block[2 + i] = static_cast<uint8_t>(static_cast<int>(code));
    }
  }
};

}  // namespace outboard
