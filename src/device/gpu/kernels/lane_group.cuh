// Decoding of packed tiles: the 32 weights that a lane owns of row g (lower = 0) or g + 8
// (lower = 1), as bytes for integer dot products and as f16 for the tensor cores.
#pragma once

#include "device/gpu/kernels/packed_tile.cuh"

namespace outboard::gpu {

inline constexpr uint32_t kEachByte = 0x01010101U;

/// Four levels of a code book, as signed bytes.
template <typename Format>
OUTBOARD_PORTABLE constexpr uint32_t book_word(int first) {
  uint32_t word = 0;
  for (int i = 0; i < 4; ++i) word |= (Format::code_book(first + i) & 0xffU) << 8 * i;
  return word;
}

/// The levels of the codes kFirst + n, for the four low nibbles n, which are below 8.
template <typename Format, int kFirst = 0>
OUTBOARD_DEVICE uint32_t look_up(uint32_t nibbles) {
  constexpr uint32_t kLow = book_word<Format>(kFirst);
  constexpr uint32_t kHigh = book_word<Format>(kFirst + 4);
  return pick_bytes(kLow, kHigh, nibbles);
}

/// Two bytes of a quad as f16, less `zero`. Bits placed under the exponent 0x64 read as 1024 +
/// their value, which saves a conversion.
template <bool kSigned>
OUTBOARD_DEVICE __half2 levels_of_pair(uint32_t quad, int pair, int zero) {
  const uint32_t biased =
      mask_and_flip(quad >> (pair * 8), 0x00ff00ffU, kSigned ? 0x64806480U : 0x64006400U);
  const uint32_t bias = (0x6400U + (kSigned ? 128 : 0) + zero) * 0x00010001U;
  return __hsub2(reinterpret_bits<__half2>(biased), reinterpret_bits<__half2>(bias));
}

template <typename Format>
class LaneGroup {
  using Tile = PackedTile<Format>;

 public:
  static constexpr int kSpans = kGroupColumns / Format::kScaleSpan;

  OUTBOARD_DEVICE LaneGroup(const TileHalf& half, int lower) {
    const int lane = team_lane();
    load_words<Tile::kLowWords>(half.codes + Tile::low_word(lower, lane, 0), low_);
    load_words<Tile::kHighWords>(half.codes + Tile::high_word(lower, lane, 0), high_);
    if constexpr (Format::kType == Type::bf16) affines_[0].scale = row_factor(half.headers, lower);
    if constexpr (Format::kHeaderBytes > 0) {
      const int column = (half.index & 1) * kHalfColumns | (lane & 3) * kGroupColumns;
      header_ = reinterpret_cast<const uint8_t*>(half.headers) +
                ((lane >> 2) + 8 * lower) * Tile::kRowHeaderBytes +
                column / Format::kElements * Format::kHeaderBytes;
      group_ = column % Format::kElements / kGroupColumns;
#pragma unroll
      for (int span = 0; span < kSpans; ++span) {
        affines_[span] = Format::affine(header_, group_ * kSpans + span);
      }
    }
  }

  OUTBOARD_DEVICE Affine affine(int span) const { return affines_[span]; }

  /// Level + kZeroPoint of elements 4 * index to 4 * index + 3, in the order of field_place.
  OUTBOARD_DEVICE uint32_t quad(int index) const {
    if constexpr (HasGrid<Format>) {
      return grid_quad(index);
    } else if constexpr (HasCodeBook<Format>) {
      static_assert(Format::kLowBits == 4 && Format::kHighBits == 0);
      const uint32_t codes = low_[index / 2];
      const uint32_t entries = (codes & 0x77777777U) >> (index % 2 * 16);
      const uint32_t halves =
          mask_and_flip(codes >> 1, 0x44444444U, 0x32103210U) >> (index % 2 * 16);
      return pick_bytes(look_up<Format>(entries), look_up<Format, 8>(entries), halves);
    } else {
      static_assert(Format::kLevelStep <= 2);
      uint32_t codes = field<Format::kLowBits>(low_, index, Format::kLevelStep - 1);
      if constexpr (Format::kHighBits > 0)
        codes |= field<Format::kHighBits>(high_, index, Format::kLowBits);
      return codes;
    }
  }

  /// The values of elements 2 * index and 2 * index + 1, as two f16.
  OUTBOARD_DEVICE uint32_t value_pair(int index) const {
    if constexpr (Format::kType == Type::f16) {
      return low_[index];
    } else if constexpr (Format::kType == Type::bf16) {
      const float even = __uint_as_float(low_[index] << 16) * affines_[0].scale;
      const float odd = __uint_as_float(low_[index] & 0xffff0000U) * affines_[0].scale;
      return reinterpret_bits<uint32_t>(__floats2half2_rn(even, odd));
    } else if constexpr (Format::kType == Type::f8_e4m3) {
      // As e4m3_magnitude. A NaN carries into the exponent's top bit, and so stays one.
      const uint32_t pair = quad(index / 2) << (index % 2 == 0 ? 8 : 0);
      const uint32_t magnitudes = pair >> 1 & 0x3f803f80U;
      const uint32_t bits =
          (pair & 0x80008000U) | magnitudes | ((magnitudes + 0x00800080U) & 0x40004000U);
      return reinterpret_bits<uint32_t>(
          __hmul2(reinterpret_bits<__half2>(bits), __float2half2_rn(0x1p8F)));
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
  template <int kWords>
  static OUTBOARD_DEVICE void load_words(const std::byte* first, uint32_t* words) {
    if constexpr (kWords == 1) words[0] = load<uint32_t>(first);
    if constexpr (kWords == 2) {
      const auto bits = load<uint2>(first);
      words[0] = bits.x;
      words[1] = bits.y;
    }
#pragma unroll
    for (int word = 0; word + 4 <= kWords; word += 4) {
      const auto bits = load<uint4>(first + Tile::low_word(0, 0, word));
      words[word] = bits.x;
      words[word + 1] = bits.y;
      words[word + 2] = bits.z;
      words[word + 3] = bits.w;
    }
  }

  /// A quad's fields of one plane, moved to bit `to` of each byte.
  template <int kBits>
  static OUTBOARD_DEVICE uint32_t field(const uint32_t* words, int quad, int to) {
    const FieldPlace place = field_place(kBits, 4 * quad);
    const int rise = to - place.shift;
    const uint32_t word = words[place.word];
    return (rise >= 0 ? word << rise : word >> -rise) & (kEachByte * ((1U << kBits) - 1) << to);
  }

  // The grids are small enough to stay in the first-level cache.
  OUTBOARD_DEVICE uint32_t grid_quad(int index) const {
    if constexpr (Format::kPointElements == 8) {
      const uint32_t codes = read_grid_codes<Format>(header_, group_, index / 2);
      return pick_bytes(look_up<Format>(codes), look_up<Format>(codes >> 16),
                        index % 2 == 0 ? 0x6240 : 0x7351);
    } else {
      const uint32_t magnitudes =
          look_up<Format>(Format::grid()[Format::point(header_, group_, index)]);
      const uint32_t signs = Format::signs(header_, group_, index / 2) >> (index % 2 * 4) & 15;
      const uint32_t negative = signs * 0x00208041U & kEachByte;
      return (magnitudes ^ negative * 0xff) + negative;  // None is zero, so nothing carries.
    }
  }

  OUTBOARD_DEVICE __half2 level_pair(int index) const {
    static_assert(!HasCodeBook<Format>, "those are among OtherFormats");
    if constexpr (Format::kLowBits == 4 && Format::kHighBits == 0) {
      // As levels_of_pair, but an upper nibble stays where it is, and counts sixteenfold.
      const bool upper = index / 2 % 2 == 1;
      const uint32_t biased = mask_and_flip(low_[index / 4] >> (index % 2 * 8),
                                            upper ? 0x00f000f0U : 0x000f000fU, 0x64006400U);
      const float unit = upper ? 1.0F / 16 : 1;
      return __hfma2(reinterpret_bits<__half2>(biased), __float2half2_rn(unit),
                     __float2half2_rn(-1024 * unit - Format::kZeroPoint));
    } else {
      return levels_of_pair < Format::kLowBits ==
             8 > (quad(index / 2), index % 2, Format::kZeroPoint);
    }
  }

  uint32_t low_[Tile::kLowWords + 1];
  uint32_t high_[Tile::kHighWords + 1];
  const uint8_t* header_;
  int group_;  // Within the block.
  Affine affines_[kSpans];
};

/// Any of OtherFormats, decoded as far as they differ.
template <>
class LaneGroup<OtherFormat> {
 public:
  /// `run` is as for half_alone.
  OUTBOARD_DEVICE void decode(Type type, const std::byte* run, int half, int lower) {
    visit_other_format(type, [&]<typename Format>(Format) OUTBOARD_INLINED {
      const LaneGroup<Format> group(half_alone<Format>(run, half), lower);
#pragma unroll
      for (int i = 0; i < 8; ++i) quads_[i] = group.quad(i);
#pragma unroll
      for (int i = 0; i < 2; ++i) affines_[i] = group.affine(i * 16 / Format::kScaleSpan);
      zero_point_ = Format::kZeroPoint;
    });
  }

  OUTBOARD_DEVICE uint32_t value_pair(int index) const {
    const Affine line = affines_[index / 8];
    return reinterpret_bits<uint32_t>(
        __hfma2(levels_of_pair<true>(quads_[index / 2], index % 2, zero_point_),
                __float2half2_rn(line.scale), __float2half2_rn(line.offset)));
  }

 private:
  uint32_t quads_[8]{};
  Affine affines_[2]{};
  int zero_point_ = 0;
};

}  // namespace outboard::gpu
