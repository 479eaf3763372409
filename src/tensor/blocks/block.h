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
struct BlockDefaults {
  static constexpr int kElements = 32;
  static constexpr int kScaleSpan = 32;
  static constexpr int kHeaderOffset = 0;
  static constexpr int kLowBits = 4;  ///< Codes of 8 bits are signed.
  static constexpr int kHighBits = 0;
  static constexpr int kZeroPoint = 0;  ///< level = code - kZeroPoint, without a code book.
  static constexpr bool kHasOffset = false;
};

/// Levels come from a table.
template <typename Format>
concept HasCodeBook = requires { Format::code_book(0); };

template <typename Format>
concept Encodable =
    requires(const float* values, uint8_t* block) { Format::encode(values, block); };

template <typename Format>
OUTBOARD_PORTABLE int read_code(const uint8_t* block, int element) {
  const int low = Format::low_bit(element);
  int code = (block[low / 8] >> (low % 8)) & ((1 << Format::kLowBits) - 1);
  if constexpr (Format::kHighBits > 0) {
    const int high = Format::high_bit(element);
    code |= ((block[high / 8] >> (high % 8)) & ((1 << Format::kHighBits) - 1)) << Format::kLowBits;
  }
  return code;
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
    return code - Format::kZeroPoint;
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
  const Affine affine = Format::affine(block + Format::kHeaderOffset, element / Format::kScaleSpan);
  return decode_code<Format>(affine, read_code<Format>(block, element));
}

/// Position of a nibble where 16 bytes hold elements 0 to 15 low and 16 to 31 high.
OUTBOARD_PORTABLE constexpr int split_nibble_bit(int first_byte, int element) {
  return (first_byte + element % 16) * 8 + element / 16 * 4;
}

}  // namespace outboard
