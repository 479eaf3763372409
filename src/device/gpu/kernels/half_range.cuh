#pragma once

#include "device/gpu/kernels/platform.cuh"

namespace outboard::gpu {

/// Powers of two that bring a peak to between 2^14 and 2^15, where f16 holds it, and back.
struct HalfRange {
  float into;
  float back;
};

/// Of the peak's magnitude_bits.
OUTBOARD_DEVICE HalfRange half_range(uint32_t peak) {
  const uint32_t exponent = min(max(peak >> 23, 15U), 254U);
  return {__uint_as_float((127 + 14 + 127 - exponent) << 23),
          __uint_as_float((exponent - 14) << 23)};
}

}  // namespace outboard::gpu
