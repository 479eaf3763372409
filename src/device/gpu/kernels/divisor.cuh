#pragma once

#include <bit>

#include "device/gpu/kernels/platform.cuh"

namespace outboard::gpu {

/// Divides numbers below 2^31 with one multiplication (Granlund and Montgomery, 1994).
struct Divisor {
  uint32_t value;
  uint32_t multiplier;
  int shift;

  static Divisor of(int64_t divisor) {
    const auto value = static_cast<uint32_t>(divisor);
    const int shift = std::bit_width(value - 1);
    return {value, static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1),
            shift};
  }

  OUTBOARD_DEVICE uint32_t quotient(uint32_t number) const {
    return (__umulhi(number, multiplier) + number) >> shift;
  }
  OUTBOARD_DEVICE uint32_t remainder(uint32_t number) const {
    return number - quotient(number) * value;
  }

  /// Of any number: leaves the quotient in it, and returns the remainder.
  OUTBOARD_DEVICE int split(int64_t& number) const {
    const auto low = static_cast<uint32_t>(number);
    number = number > INT32_MAX ? number / value : quotient(low);
    return static_cast<int>(low - static_cast<uint32_t>(number) * value);
  }
};

}  // namespace outboard::gpu
