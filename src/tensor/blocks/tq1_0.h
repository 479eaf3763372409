#pragma once

#include "tensor/blocks/block.h"

namespace outboard {

/// The levels -1, 0 and 1 as digits of fractions in base three, then an f16 scale. Runs of 32, 16
/// and 4 bytes hold five, five and four digits in each byte.
struct TQ1_0 : BlockDefaults {
  static constexpr Type kType = Type::tq1_0;
  static constexpr const char* kName = "tq1_0";
  static constexpr int kElements = 256;
  static constexpr int kBytes = 54;
  static constexpr int kHeaderBytes = kBytes;
  static constexpr int kLowBits = 0;
  static constexpr int kZeroPoint = 1;

  static OUTBOARD_PORTABLE int code(const uint8_t* block, int element) {
    const int byte = element < 160   ? element & 31
                     : element < 240 ? 32 + (element & 15)
                                     : 48 + (element & 3);
    const int digit = element < 160   ? element >> 5
                      : element < 240 ? (element - 160) >> 4
                                      : (element - 240) >> 2;
    constexpr uint64_t kPowersOfThree = 0x511b090301;
    return (block[byte] * static_cast<uint8_t>(kPowersOfThree >> 8 * digit) & 0xff) * 3 >> 8;
  }
  static OUTBOARD_PORTABLE Affine affine(const uint8_t* header, int /*span*/) {
    return {load_f16(header + 52), 0};
  }
};

}  // namespace outboard
