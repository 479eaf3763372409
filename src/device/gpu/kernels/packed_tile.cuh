// One packed layout serves every batch size.
//
// A matrix is cut into strips of 16 rows, and each strip into tiles of 256 columns, stored in that
// order and padded with zeros. A tile has the bits of the blocks that it came from, rearranged:
//
//     codes of columns 0..127 | the 16 rows' block headers | codes of columns 128..255
//
// so that either half, with the headers, is one run of bytes. In a half, lane 4g + t of a team owns
// 32 columns from 32t, of rows g and g + 8. Those are the rows that the lane holds of an mma's
// first operand, and owning whole groups of 32 means decoding one scale for 32 weights. Each plane
// of codes is stored lane by lane, so that a team reads it in aligned 16-byte pieces without
// conflicts. The block of a format with a grid is all header, and stays as it is.
#pragma once

#include <algorithm>

#include "device/gpu/kernels/pack.h"
#include "device/gpu/kernels/platform.cuh"
#include "tensor/blocks/formats.h"

namespace outboard::gpu {

/// F16 described like a quantised format whose codes are the values.
struct HalfFormat : BlockDefaults {
  static constexpr Type kType = Type::f16;
  static constexpr int kElements = 1;
  static constexpr int kBytes = 2;
  static constexpr int kHeaderBytes = 0;
  static constexpr int kLowBits = 16;
};

/// The tensor cores take BF16 weights as f16. So that they fit, each row of a tile has a float for
/// header: a power of two by which the whole row is multiplied, and its sums divided. Weights down
/// to 2^-31 of their row's largest stay exact.
struct BrainHalfFormat : HalfFormat {
  static constexpr Type kType = Type::bf16;
};

struct ByteFloatFormat : HalfFormat {
  static constexpr Type kType = Type::f8_e4m3;
  static constexpr int kBytes = 1;
  static constexpr int kLowBits = 8;

  static OUTBOARD_PORTABLE int low_bit(int /*element*/) { return 0; }
};

/// These reach only the tensor cores: they have no integer levels for matvec.
using FloatFormats = FormatList<HalfFormat, BrainHalfFormat, ByteFloatFormat>;
/// Each of these has its own copy of every product's main loop.
using CommonFormats = FormatList<Q4_K, Q6_K, Q8_0, Q5_K, Q4_0, Q4_1, Q5_0, Q5_1>;
/// These share one copy, which chooses the decoder for each tile. Compiling one costs far less.
/// They are in the order of their numbers.
using OtherFormats = FormatList<IQ4_NL, Q2_K, Q3_K, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS,
                                IQ3_S, IQ4_XS, MXFP4, NVFP4, Q1_0, Q2_0, TQ2_0>;
/// Stands for all of OtherFormats.
struct OtherFormat {};

/// Calls `visitor(Format{})` with the format itself, if it has a packed form.
OUTBOARD_CALLS_EITHER_SIDE
template <typename Visitor>
OUTBOARD_PORTABLE void visit_packed_layout(Type type, const Visitor& visitor) {
  if (!visit_format(FloatFormats{}, type, visitor) &&
      !visit_format(CommonFormats{}, type, visitor)) {
    visit_format(OtherFormats{}, type, visitor);
  }
}

/// Format number kIndex of a list.
template <int kIndex, typename First, typename... Rest>
OUTBOARD_PORTABLE constexpr auto format_at(FormatList<First, Rest...> /*list*/) {
  if constexpr (kIndex == 0) {
    return First{};
  } else {
    return format_at<kIndex - 1>(FormatList<Rest...>{});
  }
}

template <typename... Formats>
OUTBOARD_PORTABLE constexpr int count_of(FormatList<Formats...> /*list*/) {
  return sizeof...(Formats);
}

/// Calls `visitor(Format{})` for a type among OtherFormats. It searches by halves: each level of
/// branches takes one of the GPU's few barriers, and sixteen levels doubled a product's time.
template <int kFirst = 0, int kEnd = count_of(OtherFormats{}), typename Visitor>
OUTBOARD_DEVICE void visit_other_format(Type type, const Visitor& visitor) {
  constexpr int kMiddle = (kFirst + kEnd) / 2;
  using Middle = decltype(format_at<kMiddle>(OtherFormats{}));
  if constexpr (kMiddle == kFirst) {
    visitor(Middle{});
  } else {
    static_assert(decltype(format_at<kMiddle - 1>(OtherFormats{}))::kType < Middle::kType);
    if (type < Middle::kType) {
      visit_other_format<kFirst, kMiddle>(type, visitor);
    } else {
      visit_other_format<kMiddle, kEnd>(type, visitor);
    }
  }
}

/// Calls `visitor(Format{})` with one of CommonFormats or with OtherFormat.
template <typename Visitor>
OUTBOARD_DEVICE void visit_packed_quantised(Type type, const Visitor& visitor) {
  if (!visit_format(CommonFormats{}, type, visitor)) visitor(OtherFormat{});
}

template <typename Visitor>
OUTBOARD_DEVICE void visit_packed(Type type, const Visitor& visitor) {
  if (!visit_format(FloatFormats{}, type, visitor)) visit_packed_quantised(type, visitor);
}

inline constexpr int kHalfColumns = kTileColumns / 2;
inline constexpr int kGroupColumns = 32;

template <typename Format>
struct PackedTile {
  static constexpr int kLowWords = Format::kLowBits;  // For one group of 32.
  static constexpr int kHighWords = Format::kHighBits;
  static constexpr int kLowBytes = 2 * kTeamWidth * kLowWords * 4;
  static constexpr int kCodeBytes = kLowBytes + 2 * kTeamWidth * kHighWords * 4;
  static constexpr int kFactorBytes = Format::kType == Type::bf16 ? 4 : 0;
  static constexpr int kRowHeaderBytes =
      kTileColumns / Format::kElements * Format::kHeaderBytes + kFactorBytes;
  static constexpr int kHeaderBytes = kTileRows * kRowHeaderBytes;
  static constexpr int kHalfBytes = kCodeBytes + kHeaderBytes;
  static constexpr int kBytes = kHalfBytes + kCodeBytes;
  static_assert(kBytes ==
                kTileRows * (kTileColumns / Format::kElements * Format::kBytes + kFactorBytes));
  static_assert(kHeaderBytes % 16 == 0);

  /// Offsets within a half's codes. `lower` is 1 for row g + 8.
  static OUTBOARD_PORTABLE int low_word(int lower, int lane, int word) {
    if constexpr (kLowWords < 4)
      return ((lower * kTeamWidth + lane) * kLowWords + word) * 4;
    else
      return ((lower * (kLowWords / 4) + word / 4) * kTeamWidth + lane) * 16 + word % 4 * 4;
  }
  static OUTBOARD_PORTABLE int high_word(int lower, int lane, int word) {
    return kLowBytes + ((lower * kTeamWidth + lane) * kHighWords + word) * 4;
  }
};

template <typename... Formats>
OUTBOARD_PORTABLE constexpr int most_tile_bytes(FormatList<Formats...> /*list*/) {
  return std::max({PackedTile<Formats>::kBytes...});
}

template <typename Format>
inline constexpr int kMostTileBytes = most_tile_bytes(
    std::conditional_t<std::is_same_v<Format, OtherFormat>, OtherFormats, FormatList<Format>>{});

/// Where a plane of `bits`-wide fields keeps element i of a group. One shift and mask give a quad:
/// four neighbouring elements as bytes, in the order 0, 2, 1, 3, so that its even and its odd bytes
/// are each a pair of neighbours.
struct FieldPlace {
  int word;
  int shift;
};

OUTBOARD_PORTABLE constexpr FieldPlace field_place(int bits, int element) {
  if (bits == 16) return {element / 2, element % 2 * 16};
  const int quad = element / 4;
  return {quad * bits / 8, (element % 2 * 2 + element / 2 % 2) * 8 + quad * bits % 8};
}

/// Codes that are looked up lie in that order in neighbouring nibbles, as pick_bytes takes them.
template <typename Format>
OUTBOARD_PORTABLE constexpr FieldPlace low_field_place(int element) {
  if (!HasCodeBook<Format>) return field_place(Format::kLowBits, element);
  return {element / 8, element / 4 % 2 * 16 + (element % 2 * 2 + element / 2 % 2) * 4};
}

/// One half of a tile, wherever its bytes are.
struct TileHalf {
  const std::byte* codes;
  const std::byte* headers;
  int index;  ///< 0 or 1.
};

template <typename Format>
OUTBOARD_DEVICE TileHalf half_of_tile(const std::byte* tile, int index) {
  return {tile + index * PackedTile<Format>::kHalfBytes, tile + PackedTile<Format>::kCodeBytes,
          index};
}

/// Of row g + 8 * lower, among the headers of a BF16 tile.
OUTBOARD_DEVICE float row_factor(const std::byte* headers, int lower) {
  return load<float>(headers + (team_lane() / 4 + 8 * lower) * sizeof(float));
}

/// From a copy of just the run of bytes that this half needs.
template <typename Format>
OUTBOARD_DEVICE TileHalf half_alone(const std::byte* run, int index) {
  using Tile = PackedTile<Format>;
  return {run + index * Tile::kHeaderBytes, run + (1 - index) * Tile::kCodeBytes, index};
}

}  // namespace outboard::gpu
