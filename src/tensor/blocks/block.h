// What all quantised formats have in common.
//
// A block holds kElements small codes and a header of scales. Element i stands for
//
//     affine(header, i / kScaleSpan).scale * level(code i) + affine(...).offset
//
// A format is a struct that says where the bits are. Decoding, repacking and every kernel on every
// device are written against that description, so a new format needs no other code.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/portable.h"
#include "tensor/float16.h"
#include "tensor/type.h"

namespace outboard {

struct Affine {
  float scale;
  float offset;
};

/// Defaults that a format overrides. It must add kType, kName, kBytes, kHeaderBytes, affine() and
/// low_bit(), the position of an element's low bits in the block, and with kHighBits high_bit().
/// Where codes are not fields of bits, kLowBits is 0, the whole block counts as the header, and the
/// format has code() or a grid (grid.h).
struct BlockDefaults {
  static constexpr int kElements = 32;
  static constexpr int kScaleSpan = 32;
  static constexpr int kHeaderOffset = 0;
  /// The header's bytes from kHeaderGapAt lie kHeaderGap further on in the block. affine() then
  /// takes the gap as a third argument, which is 0 for a header that has been put together.
  static constexpr int kHeaderGapAt = 0;
  static constexpr int kHeaderGap = 0;
  static constexpr int kLowBits = 4;  ///< Codes of 8 bits are signed.
  static constexpr int kHighBits = 0;
  /// level = kLevelStep * code - kZeroPoint, without a code book.
  static constexpr int kZeroPoint = 0;
  static constexpr int kLevelStep = 1;
  static constexpr bool kHasOffset = false;
};

/// Levels come from a table.
template <typename Format>
concept HasCodeBook = requires { Format::code_book(0); };

template <typename Format>
concept Encodable =
    requires(const float* values, uint8_t* block) { Format::encode(values, block); };

template <typename Format>
concept HasGrid = requires { Format::grid(); };

/// The codes of elements 8 * octet onward in a group of 32, in the order of a point's digits.
template <HasGrid Format>
OUTBOARD_PORTABLE uint32_t read_grid_codes(const uint8_t* block, int group, int octet) {
  uint32_t digits = 0;
  if constexpr (Format::kPointElements == 8) {
    digits = Format::grid()[Format::point(block, group, octet)];
  } else {
    const uint32_t front = Format::grid()[Format::point(block, group, 2 * octet)];
    const uint32_t back = Format::grid()[Format::point(block, group, 2 * octet + 1)];
    digits = ((front | front << 12) & 0x0f0f0f0fU) | ((back << 4 | back << 16) & 0xf0f0f0f0U);
  }
  const auto signs = static_cast<uint32_t>(Format::signs(block, group, octet));
  constexpr uint32_t kSign = 1U << Format::kDigitBits;
  if constexpr (Format::kSharedSign) return digits | signs * (0x11111111U * kSign);
  // Copies of seven bits, side by side, have the right bit at the foot of each nibble.
  return digits | ((signs & 0x7f) * (0x00204081U * kSign) & 0x01111111U * kSign) |
         (signs & 0x80) * (kSign << 21);
}

/// Element i of the eight that read_grid_codes gives.
OUTBOARD_PORTABLE int code_among_eight(uint32_t codes, int i) {
  return static_cast<int>(codes >> ((i & 3) * 8 + (i & 4)) & 15);
}

template <typename Format>
OUTBOARD_PORTABLE int read_code(const uint8_t* block, int element) {
  if constexpr (HasGrid<Format>) {
    return code_among_eight(read_grid_codes<Format>(block, element >> 5, element >> 3 & 3),
                            element);
  } else if constexpr (Format::kLowBits == 0) {
    return Format::code(block, element);
  } else {
    const int low = Format::low_bit(element);
    int code = (block[low / 8] >> (low % 8)) & ((1 << Format::kLowBits) - 1);
    if constexpr (Format::kHighBits > 0) {
      const int high = Format::high_bit(element);
      code |= ((block[high / 8] >> (high % 8)) & ((1 << Format::kHighBits) - 1))
              << Format::kLowBits;
    }
    return code;
  }
}

/// The position in the block of the header's byte `index`.
template <typename Format>
OUTBOARD_PORTABLE constexpr int header_byte(int index) {
  return Format::kHeaderOffset + index + (index < Format::kHeaderGapAt ? 0 : Format::kHeaderGap);
}

template <typename Format>
OUTBOARD_PORTABLE Affine read_affine(const uint8_t* block, int span) {
  if constexpr (Format::kHeaderGap > 0) {
    return Format::affine(block + Format::kHeaderOffset, span, Format::kHeaderGap);
  } else {
    return Format::affine(block + Format::kHeaderOffset, span);
  }
}

OUTBOARD_PORTABLE void write_bits(uint8_t* block, int position, int count, int value) {
  const int mask = ((1 << count) - 1) << (position % 8);
  const int kept = block[position / 8] & ~mask;
  block[position / 8] = static_cast<uint8_t>(kept | ((value << (position % 8)) & mask));
}

template <typename Format>
OUTBOARD_PORTABLE void write_code(uint8_t* block, int element, int code) {
  write_bits(block, Format::low_bit(element), Format::kLowBits, code);
  if constexpr (Format::kHighBits > 0) {
    write_bits(block, Format::high_bit(element), Format::kHighBits, code >> Format::kLowBits);
  }
}

template <typename Format>
OUTBOARD_PORTABLE int level(int code) {
  if constexpr (HasCodeBook<Format>) {
    return Format::code_book(code);
  } else if constexpr (Format::kLowBits == 8) {
    return (code ^ 0x80) - 0x80;
  } else {
    return Format::kLevelStep * code - Format::kZeroPoint;
  }
}

template <typename Format>
OUTBOARD_PORTABLE float decode_code(Affine affine, int code) {
  const float scaled = affine.scale * static_cast<float>(level<Format>(code));
  // Adding a zero offset would turn -0 into +0.
  return Format::kHasOffset ? scaled + affine.offset : scaled;
}

template <typename Format>
OUTBOARD_PORTABLE float decode_element(const uint8_t* block, int element) {
  const Affine affine = read_affine<Format>(block, element / Format::kScaleSpan);
  return decode_code<Format>(affine, read_code<Format>(block, element));
}

/// Position of a nibble where 16 bytes hold elements 0 to 15 low and 16 to 31 high.
OUTBOARD_PORTABLE constexpr int split_nibble_bit(int first_byte, int element) {
  return (first_byte + element % 16) * 8 + element / 16 * 4;
}

/// Position of a pair of bits where each 32 bytes hold four runs of 32 elements, one above another.
OUTBOARD_PORTABLE constexpr int interleaved_pair_bit(int first_byte, int element) {
  return (first_byte + element / 128 * 32 + element % 32) * 8 + element / 32 % 4 * 2;
}

}  // namespace outboard
