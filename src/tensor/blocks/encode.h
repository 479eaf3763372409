// Round-to-nearest encoders for the 32-element formats that a KV cache can have.
#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// The value of largest magnitude among 32, with its sign.
OUTBOARD_PORTABLE float signed_peak(const float* values) {
  float peak = 0;
  for (int i = 0; i < 32; ++i) peak = fabsf(values[i]) > fabsf(peak) ? values[i] : peak;
  return peak;
}

OUTBOARD_PORTABLE float inverse_or_zero(float value) { return value != 0 ? 1 / value : 0; }

/// Writes the codes of (value - origin) / step + kZeroPoint. NaN becomes code 0.
template <typename Format>
OUTBOARD_PORTABLE void encode_steps(const float* values, float origin, float step, uint8_t* block) {
  constexpr int kTop = (1 << (Format::kLowBits + Format::kHighBits)) - 1;
  const float inverse = inverse_or_zero(step);
  store(block, float_to_f16(step));
  for (int i = 0; i < 32; ++i) {
    // Ties, which narrow floats are full of, go ggml's way only if the product is rounded before
    // the sum. Written like this, no compiler may fuse the two.
    const float code = fmaf(values[i] - origin, inverse, 0) + (Format::kZeroPoint + 0.5F);
    write_code<Format>(block, i, static_cast<int>(fminf(fmaxf(code, 0), kTop)));
  }
}

/// The peak gets the lowest level, which has no positive twin.
template <typename Format>
OUTBOARD_PORTABLE void encode_around_zero(const float* values, uint8_t* block) {
  encode_steps<Format>(values, 0, signed_peak(values) / -Format::kZeroPoint, block);
}

template <typename Format>
OUTBOARD_PORTABLE void encode_range(const float* values, uint8_t* block) {
  constexpr int kTop = (1 << (Format::kLowBits + Format::kHighBits)) - 1;
  float least = values[0];
  float most = values[0];
  for (int i = 1; i < 32; ++i) {
    least = fminf(least, values[i]);
    most = fmaxf(most, values[i]);
  }
  store(block + 2, float_to_f16(least));
  encode_steps<Format>(values, least, (most - least) / kTop, block);
}

}  // namespace outboard
