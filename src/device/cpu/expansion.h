// Formats that the panels of packed_layout.h would enlarge, or cannot hold, keep their blocks as
// they are: a panel has the first block of each of its rows, then the second, and so on. Products
// expand a block at a time into one form that all of them share, so that such a format costs one
// scalar function and no vector code.
#pragma once

#include <array>

#include "device/cpu/simd/routines.h"

namespace outboard::cpu {

/// 32 weights of each row of a panel: scale * (book[code] - kZeroByte) + offset.
struct alignas(64) ExpandedGroup {
  static constexpr int kZeroByte = 64;

  /// Byte i of word w has the code of element 8w + i in its low nibble, and 8w + 4 + i above it.
  uint32_t codes[4][simd::kMaxPanelWidth];
  float scales[2][simd::kMaxPanelWidth];  ///< For each 16 weights.
  float offsets[2][simd::kMaxPanelWidth];
};

struct Expansion {
  static constexpr int kMaxGroups = 8;

  /// Fills `groups` groups from one block of each row. Offsets are left alone if there are none.
  void (*expand)(const uint8_t* blocks, int rows, ExpandedGroup* to) = nullptr;
  int groups = 0;
  int block_bytes = 0;
  bool has_offsets = false;
  std::array<uint8_t, 16> book{};
};

/// `expand` is null for any other type.
Expansion expansion_of(Type type);

}  // namespace outboard::cpu
