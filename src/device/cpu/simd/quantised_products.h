// Packed weights times activations of eight bits.
#pragma once

#include <algorithm>
#include <utility>

#include "device/cpu/packed_layout.h"
#include "device/cpu/simd/byte_dot.h"

HWY_BEFORE_NAMESPACE();
namespace outboard::cpu::simd::OUTBOARD_SIMD {

inline constexpr int kQuads = kGroupElements / 4;
/// A processor's own prefetching stops at the end of each page.
inline constexpr int64_t kPrefetchDistance = 4096;
inline constexpr int kTileRows = kHas32Registers ? 6 : 4;
/// With their scales, so many decoded groups stay in the first-level cache while all tiles pass by.
inline constexpr int64_t kPieceGroups = 16384 / (kGroupElements * kPanelWidth);

inline void quantise(const float* x, int64_t groups, Group* to, int64_t stride) {
  const hn::Rebind<int8_t, FloatTag> narrow;
  for (int64_t index = 0; index < groups; ++index, x += kGroupElements) {
    // As integers, NaN and infinity are the largest magnitudes, and so reach the result.
    Ints largest = hn::Zero(kInts);
    OUTBOARD_UNROLL
    for (int i = 0; i < kGroupElements; i += kLanes) {
      largest = hn::Max(largest, hn::BitCast(kInts, hn::Abs(load_floats(x + i))));
    }
    const auto peak = reinterpret_bits<float>(hn::GetLane(hn::MaxOfLanes(kInts, largest)));
    const Floats inverse = splat(peak > 0x1p-120F ? 127 / peak : 0);
    Group& group = to[index * stride];
    Ints halves[2] = {hn::Zero(kInts), hn::Zero(kInts)};
    OUTBOARD_UNROLL
    for (int i = 0; i < kGroupElements; i += kLanes) {
      const Ints levels = hn::NearestInt(hn::Mul(load_floats(x + i), inverse));
      hn::StoreU(hn::DemoteTo(narrow, levels), narrow, group.levels + i);
      halves[i / 16] = hn::Add(halves[i / 16], levels);
    }
    group.scale = peak / 127;
    group.half_sums[0] = group.scale * sum_of(hn::ConvertTo(kFloats, halves[0]));
    group.half_sums[1] = group.scale * sum_of(hn::ConvertTo(kFloats, halves[1]));
    group.sum = group.half_sums[0] + group.half_sums[1];
  }
}

/// One group of a packed panel. Its weights are scale(span) * byte + offset(span), with unsigned
/// bytes up to kMost. `half` selects one of the two vectors of rows.
template <typename Format>
struct PackedGroup {
  using Block = PackedBlock<Format>;
  static constexpr bool kWholeBytes = HasCodeBook<Format> || Format::kLowBits == 8;
  // Narrower codes would gain nothing from routines of their own.
  static constexpr int kMost = kWholeBytes ? 255 : std::max(15, (1 << Block::kCodeBits) - 1);
  static constexpr int kZeroByte = kWholeBytes ? 128 : Format::kZeroPoint;
  static constexpr int kSpans = kGroupElements / Format::kScaleSpan;

  const std::byte* block;
  int group;

  template <int kQuad>
  HWY_INLINE Words bytes(int half) const {
    Words codes = field<Format::kLowBits, Block::low_shift(kQuad), 0>(Block::low_word(kQuad), half);
    if constexpr (Format::kHighBits > 0) {
      codes = hn::Or(codes, field<Format::kHighBits, Block::high_shift(kQuad), Format::kLowBits>(
                                Block::high_word(kQuad), half));
    }
    if constexpr (HasCodeBook<Format>) {
      static_assert(Block::kCodeBits <= 4);
      alignas(16) uint8_t book[16] = {};
      OUTBOARD_UNROLL
      for (int code = 0; code < 1 << Block::kCodeBits; ++code) {
        book[code] = static_cast<uint8_t>(Format::code_book(code) + kZeroByte);
      }
      return hn::TableLookupBytes(hn::BitCast(kWords, hn::LoadDup128(kBytes, book)), codes);
    }
    static_assert(Format::kLevelStep <= 2);
    return Format::kLevelStep == 2 ? hn::Add(codes, codes) : codes;
  }

  HWY_INLINE Floats scale(int span, int half) const { return header_value(0, span, half); }

  HWY_INLINE Floats offset(int span, int half) const {
    if constexpr (!Format::kHasOffset) return hn::Mul(scale(span, half), splat(-kZeroByte));
    if constexpr (kZeroByte == 0) return header_value(1, span, half);
    return hn::MulAdd(scale(span, half), splat(-kZeroByte), header_value(1, span, half));
  }

 private:
  /// kBits of each byte of a word, moved from bit kFrom to bit kTo.
  template <int kBits, int kFrom, int kTo>
  HWY_INLINE Words field(int word, int half) const {
    const int64_t at = Block::kCodesAt + group * Block::kGroupBytes + int64_t{4} * word;
    Words bits = hn::LoadU(
        kWords, reinterpret_cast<const uint32_t*>(block + at * kPanelWidth) + half * kLanes);
    if constexpr (kBits == 8) return bits;
    if constexpr (kFrom > kTo) bits = hn::ShiftRight<kFrom - kTo>(bits);
    if constexpr (kFrom < kTo) bits = hn::ShiftLeft<kTo - kFrom>(bits);
    return hn::And(bits, hn::Set(kWords, (((1U << kBits) - 1) << kTo) * 0x01010101U));
  }

  HWY_INLINE Floats header_value(int factor, int span, int half) const {
    const Floats value =
        load_as_floats<Type::f16>(block + 2 * (factor * kPanelWidth + half * kLanes));
    if constexpr (!Block::kHasMultipliers) return value;
    const int64_t at = Block::kMultipliersAt + factor * Block::kSpans + group * kSpans + span;
    return hn::Mul(value, load_small_integers(block + at * kPanelWidth + half * kLanes));
  }
};

/// The same, decoded once for many rows of activations.
template <int kMostByte, int kSpanCount>
struct DecodedGroup {
  static constexpr int kMost = kMostByte;
  static constexpr int kSpans = kSpanCount;

  HWY_ALIGN uint32_t quads[kQuads][2][kLanes];
  float scales[kSpans][2][kLanes];
  float offsets[kSpans][2][kLanes];

  template <int kQuad>
  HWY_INLINE Words bytes(int half) const {
    return hn::Load(kWords, quads[kQuad][half]);
  }
  HWY_INLINE Floats scale(int span, int half) const { return load_floats(scales[span][half]); }
  HWY_INLINE Floats offset(int span, int half) const { return load_floats(offsets[span][half]); }

  template <typename Packed, int... kQuad>
  HWY_INLINE void decode(const Packed& packed, std::integer_sequence<int, kQuad...> /*quads*/) {
    OUTBOARD_UNROLL
    for (int half = 0; half < 2; ++half) {
      (hn::Store(packed.template bytes<kQuad>(half), kWords, quads[kQuad][half]), ...);
      OUTBOARD_UNROLL
      for (int span = 0; span < kSpans; ++span) {
        store_floats(packed.scale(span, half), scales[span][half]);
        store_floats(packed.offset(span, half), offsets[span][half]);
      }
    }
  }
};

template <int kQuad, int kStep, int kRows, typename Weights>
HWY_INLINE void add_quad(const Weights& weights, const Group* x,
                         ByteDot<Weights::kMost> (&dots)[kRows][2]) {
  const Words low = weights.template bytes<kQuad>(0);
  const Words high = weights.template bytes<kQuad>(1);
  OUTBOARD_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const Words inputs = hn::Set(kWords, load<uint32_t>(x[row].levels + ptrdiff_t{4} * kQuad));
    dots[row][0].template add<kStep>(low, inputs);
    dots[row][1].template add<kStep>(high, inputs);
  }
}

template <int kSpan, int kRows, typename Weights, int... kStep>
HWY_INLINE void add_span(const Weights& weights, const Group* x, Floats (*sums)[2],
                         std::integer_sequence<int, kStep...> /*steps*/) {
  constexpr int kSteps = sizeof...(kStep);
  ByteDot<Weights::kMost> dots[kRows][2];
  (add_quad<kSpan * kSteps + kStep, kStep>(weights, x, dots), ...);
  OUTBOARD_UNROLL
  for (int i = 0; i < 2 * kRows; ++i) {
    const int row = i / 2;
    const int half = i % 2;
    const float x_sum = Weights::kSpans == 1 ? x[row].sum : x[row].half_sums[kSpan];
    const Floats dot = hn::ConvertTo(kFloats, dots[row][half].template total<kSteps>());
    const Floats scale = hn::Mul(weights.scale(kSpan, half), splat(x[row].scale));
    sums[row][half] = hn::MulAdd(weights.offset(kSpan, half), splat(x_sum),
                                 hn::MulAdd(dot, scale, sums[row][half]));
  }
}

/// Adds the products of one group of weights with one group from each of kRows rows.
template <int kRows, typename Weights>
HWY_INLINE void add_group(const Weights& weights, const Group* x, Floats (*sums)[2]) {
  constexpr std::make_integer_sequence<int, kQuads / Weights::kSpans> kSteps;
  add_span<0, kRows>(weights, x, sums, kSteps);
  if constexpr (Weights::kSpans == 2) add_span<1, kRows>(weights, x, sums, kSteps);
}

/// The bytes of a panel for each group.
template <typename Format>
inline constexpr int64_t kGroupShare =
    PackedBlock<Format>::kBytes * kPanelWidth / PackedBlock<Format>::kGroups;

template <typename Format>
void multiply_row(const std::byte* panel, int64_t blocks, const Group* x, float* sums) {
  using Block = PackedBlock<Format>;
  Floats totals[1][2] = {{splat(0), splat(0)}};
  for (int64_t block = 0; block < blocks; ++block, panel += Block::kBytes * kPanelWidth) {
    for (int group = 0; group < Block::kGroups; ++group) {
      prefetch(panel, kPrefetchDistance + group * kGroupShare<Format>, kGroupShare<Format>);
      add_group<1>(PackedGroup<Format>{panel, group}, x++, totals);
    }
  }
  store_floats(totals[0][0], sums);
  store_floats(totals[0][1], sums + kLanes);
}

/// Formats whose decoded groups are alike share this.
template <typename Decoded>
HWY_NOINLINE void add_tile(const Decoded* weights, int64_t groups, const Group* x, float* sums) {
  constexpr int kAtOnce = ByteDot<Decoded::kMost>::kRegisters == 1 ? kTileRows : kTileRows / 2;
  for (int first = 0; first < kTileRows; first += kAtOnce, sums += kAtOnce * kPanelWidth) {
    Floats totals[kAtOnce][2];
    OUTBOARD_UNROLL
    for (int i = 0; i < 2 * kAtOnce; ++i) totals[i / 2][i % 2] = load_floats(sums + i * kLanes);
    for (int64_t group = 0; group < groups; ++group) {
      add_group<kAtOnce>(weights[group], x + group * kTileRows + first, totals);
    }
    OUTBOARD_UNROLL
    for (int i = 0; i < 2 * kAtOnce; ++i) store_floats(totals[i / 2][i % 2], sums + i * kLanes);
  }
}

/// A tile of x is `groups` groups long, of which `count` meet the weights.
template <typename Decoded>
HWY_INLINE void add_tiles(const Decoded* weights, int64_t count, const Group* x, int64_t groups,
                          int64_t tiles, float* sums) {
  for (int64_t tile = 0; tile < tiles; ++tile) {
    add_tile(weights, count, x + tile * groups * kTileRows, sums + tile * kTileRows * kPanelWidth);
  }
}

template <typename Format>
void multiply_tiles(const std::byte* panel, int64_t blocks, const Group* x, int64_t tiles,
                    float* sums) {
  using Block = PackedBlock<Format>;
  using Packed = PackedGroup<Format>;
  DecodedGroup<Packed::kMost, Packed::kSpans> decoded[kPieceGroups];
  const int64_t groups = blocks * Block::kGroups;
  std::fill_n(sums, tiles * kTileRows * kPanelWidth, 0.0F);
  for (int64_t first = 0; first < groups; first += kPieceGroups) {
    const int64_t count = std::min(kPieceGroups, groups - first);
    for (int64_t i = 0; i < count; ++i) {
      const std::byte* block = panel + (first + i) / Block::kGroups * Block::kBytes * kPanelWidth;
      prefetch(panel, kPrefetchDistance + (first + i) * kGroupShare<Format>, kGroupShare<Format>);
      decoded[i].decode(Packed{block, static_cast<int>((first + i) % Block::kGroups)},
                        std::make_integer_sequence<int, kQuads>());
    }
    add_tiles(decoded, count, x + first * kTileRows, groups, tiles, sums);
  }
}

}  // namespace outboard::cpu::simd::OUTBOARD_SIMD
HWY_AFTER_NAMESPACE();
