// Reads a whole block's codes from its format's description, eight at a time.
#pragma once

#include <bit>

#include "tensor/blocks/block.h"

namespace outboard::cpu {

static_assert(std::endian::native == std::endian::little);

inline constexpr uint64_t kEveryByte = 0x0101010101010101;

/// One byte for each of eight elements. The positions are constants once the caller is unrolled,
/// and so is the choice between the two ways.
template <int kBits, int (*kPosition)(int)>
OUTBOARD_PORTABLE uint64_t read_eight_fields(const uint8_t* block, int first) {
  constexpr uint64_t kMask = (1U << kBits) - 1;
  const int start = kPosition(first);
  bool in_neighbouring_bytes = true;
#pragma GCC unroll 8
  for (int i = 1; i < 8; ++i) in_neighbouring_bytes &= kPosition(first + i) == start + 8 * i;
  if (in_neighbouring_bytes) {
    return load<uint64_t>(block + start / 8) >> (start % 8) & kMask * kEveryByte;
  }
  uint64_t fields = 0;
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) {
    const int position = kPosition(first + i);
    fields |= (block[position / 8] >> (position % 8) & kMask) << (8 * i);
  }
  return fields;
}

template <typename Format>
OUTBOARD_PORTABLE uint64_t read_eight_codes(const uint8_t* block, int first) {
  uint64_t eight = 0;
  if constexpr (Format::kLowBits > 0) {
    eight = read_eight_fields<Format::kLowBits, Format::low_bit>(block, first);
  } else {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i)
      eight |= static_cast<uint64_t>(read_code<Format>(block, first + i)) << (8 * i);
  }
  if constexpr (Format::kHighBits > 0) {
    eight |= read_eight_fields<Format::kHighBits, Format::high_bit>(block, first)
             << Format::kLowBits;
  }
  return eight;
}

/// Writes Format::kElements bytes.
template <typename Format>
OUTBOARD_PORTABLE void read_codes(const uint8_t* block, uint8_t* codes) {
#pragma GCC unroll 32
  for (int first = 0; first < Format::kElements; first += 8) {
    store(codes + first, read_eight_codes<Format>(block, first));
  }
}

}  // namespace outboard::cpu
