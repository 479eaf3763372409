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
// conflicts.
#pragma once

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

/// Calls `visitor(Format{})` for a block format that has a packed form.
OUTBOARD_CALLS_EITHER_SIDE
template <typename Visitor>
OUTBOARD_PORTABLE void visit_packed_quantised(Type type, const Visitor& visitor) {
  visit_format(FormatList<Q4_K, Q6_K, Q8_0, Q5_K, Q4_0, Q4_1, Q5_0, Q5_1>{}, type, visitor);
}

OUTBOARD_CALLS_EITHER_SIDE
template <typename Visitor>
OUTBOARD_PORTABLE void visit_packed(Type type, const Visitor& visitor) {
  if (type == Type::f16) {
    visitor(HalfFormat{});
  } else {
    visit_packed_quantised(type, visitor);
  }
}

inline constexpr int kHalfColumns = kTileColumns / 2;
inline constexpr int kGroupColumns = 32;

template <typename Format>
struct PackedTile {
  static constexpr int kLowWords = Format::kLowBits;  // For one group of 32.
  static constexpr int kHighWords = Format::kHighBits;
  static constexpr int kLowBytes = 2 * kTeamWidth * kLowWords * 4;
  static constexpr int kCodeBytes = kLowBytes + 2 * kTeamWidth * kHighWords * 4;
  static constexpr int kRowHeaderBytes = kTileColumns / Format::kElements * Format::kHeaderBytes;
  static constexpr int kHeaderBytes = kTileRows * kRowHeaderBytes;
  static constexpr int kHalfBytes = kCodeBytes + kHeaderBytes;
  static constexpr int kBytes = kHalfBytes + kCodeBytes;
  static_assert(kBytes == kTileRows * kTileColumns / Format::kElements * Format::kBytes);
  static_assert(kHeaderBytes % 16 == 0 && kLowWords % 4 == 0);

  /// Offsets within a half's codes. `lower` is 1 for row g + 8.
  static OUTBOARD_PORTABLE int low_word(int lower, int lane, int word) {
    return ((lower * (kLowWords / 4) + word / 4) * kTeamWidth + lane) * 16 + word % 4 * 4;
  }
  static OUTBOARD_PORTABLE int high_word(int lower, int lane, int word) {
    return kLowBytes + ((lower * kTeamWidth + lane) * kHighWords + word) * 4;
  }
};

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

/// From a copy of just the run of bytes that this half needs.
template <typename Format>
OUTBOARD_DEVICE TileHalf half_alone(const std::byte* run, int index) {
  using Tile = PackedTile<Format>;
  return {run + index * Tile::kHeaderBytes, run + (1 - index) * Tile::kCodeBytes, index};
}

/// The 32 weights that this lane owns of row g (lower = 0) or g + 8 (lower = 1).
template <typename Format>
class LaneGroup {
  using Tile = PackedTile<Format>;

 public:
  static constexpr int kSpans = kGroupColumns / Format::kScaleSpan;

  OUTBOARD_DEVICE LaneGroup(const TileHalf& half, int lower) {
    const int lane = team_lane();
#pragma unroll
    for (int word = 0; word < Tile::kLowWords; word += 4) {
      const auto bits = load<uint4>(half.codes + Tile::low_word(lower, lane, word));
      low_[word] = bits.x;
      low_[word + 1] = bits.y;
      low_[word + 2] = bits.z;
      low_[word + 3] = bits.w;
    }
    if constexpr (Tile::kHighWords == 1) {
      high_.x = load<uint32_t>(half.codes + Tile::high_word(lower, lane, 0));
    } else if constexpr (Tile::kHighWords == 2) {
      high_ = load<uint2>(half.codes + Tile::high_word(lower, lane, 0));
    }
    if constexpr (Format::kHeaderBytes > 0) {
      const int column = (half.index & 1) * kHalfColumns | (lane & 3) * kGroupColumns;
      const auto* header = reinterpret_cast<const uint8_t*>(half.headers) +
                           ((lane >> 2) + 8 * lower) * Tile::kRowHeaderBytes +
                           column / Format::kElements * Format::kHeaderBytes;
#pragma unroll
      for (int span = 0; span < kSpans; ++span) {
        affines_[span] =
            Format::affine(header, column % Format::kElements / Format::kScaleSpan + span);
      }
    }
  }

  OUTBOARD_DEVICE Affine affine(int span) const { return affines_[span]; }

  /// The codes of elements 4 * index to 4 * index + 3.
  OUTBOARD_DEVICE uint32_t quad(int index) const {
    constexpr uint32_t kEachByte = 0x01010101U;
    const FieldPlace low = field_place(Format::kLowBits, 4 * index);
    uint32_t codes = (low_[low.word] >> low.shift) & (kEachByte * ((1U << Format::kLowBits) - 1));
    if constexpr (Format::kHighBits > 0) {
      const FieldPlace high = field_place(Format::kHighBits, 4 * index);
      const uint32_t word = high.word == 0 ? high_.x : high_.y;
      const int rise = Format::kLowBits - high.shift;
      constexpr uint32_t kMask = kEachByte * ((1U << Format::kHighBits) - 1) << Format::kLowBits;
      codes |= (rise >= 0 ? word << rise : word >> -rise) & kMask;
    }
    return codes;
  }

  /// The values of elements 2 * index and 2 * index + 1, as two f16.
  OUTBOARD_DEVICE uint32_t value_pair(int index) const {
    if constexpr (Format::kLowBits == 16) {
      return low_[index];
    } else {
      const __half2 levels = level_pair(index);
      const Affine line = affines_[2 * index / Format::kScaleSpan];
      const __half2 scale = __float2half2_rn(line.scale);
      return reinterpret_bits<uint32_t>(Format::kHasOffset
                                            ? __hfma2(levels, scale, __float2half2_rn(line.offset))
                                            : __hmul2(levels, scale));
    }
  }

 private:
  // Bits placed under the exponent 0x64 read as 1024 + their value, which saves a conversion.
  OUTBOARD_DEVICE __half2 level_pair(int index) const {
    constexpr bool kSigned = Format::kLowBits == 8;
    constexpr float kZero = kSigned ? 128 : Format::kZeroPoint;
    if constexpr (Format::kLowBits == 4 && Format::kHighBits == 0) {
      // An upper nibble stays where it is, and counts sixteenfold.
      const bool upper = index / 2 % 2 == 1;
      const uint32_t biased = mask_and_flip(low_[index / 4] >> (index % 2 * 8),
                                            upper ? 0x00f000f0U : 0x000f000fU, 0x64006400U);
      const float unit = upper ? 1.0F / 16 : 1;
      return __hfma2(reinterpret_bits<__half2>(biased), __float2half2_rn(unit),
                     __float2half2_rn(-1024 * unit - kZero));
    } else {
      const uint32_t biased = mask_and_flip(quad(index / 2) >> (index % 2 * 8), 0x00ff00ffU,
                                            kSigned ? 0x64806480U : 0x64006400U);
      return __hsub2(reinterpret_bits<__half2>(biased), __float2half2_rn(1024 + kZero));
    }
  }

  uint32_t low_[Tile::kLowWords];
  uint2 high_;
  Affine affines_[kSpans];
};

}  // namespace outboard::gpu
