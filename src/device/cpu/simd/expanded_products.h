// PanelRoutines for the formats of expansion.h, and the choice between these and the others.
#pragma once

#include "device/cpu/expansion.h"
#include "device/cpu/simd/quantised_products.h"

HWY_BEFORE_NAMESPACE();
namespace outboard::cpu::simd::OUTBOARD_SIMD {

/// As PackedGroup.
struct ExpandedView {
  static constexpr int kMost = 2 * ExpandedGroup::kZeroByte - 1;
  static constexpr int kSpans = 2;

  const ExpandedGroup& group;
  const Expansion& format;

  template <int kQuad>
  HWY_INLINE Words bytes(int half) const {
    Words codes = hn::Load(kWords, group.codes[kQuad / 2] + half * kLanes);
    if constexpr (kQuad % 2 == 1) codes = hn::ShiftRight<4>(codes);
    return hn::TableLookupBytes(hn::BitCast(kWords, hn::LoadDup128(kBytes, format.book.data())),
                                hn::And(codes, hn::Set(kWords, 0x0f0f0f0fU)));
  }

  HWY_INLINE Floats scale(int span, int half) const {
    return load_floats(group.scales[span] + half * kLanes);
  }

  HWY_INLINE Floats offset(int span, int half) const {
    const Floats own =
        format.has_offsets ? load_floats(group.offsets[span] + half * kLanes) : splat(0);
    return hn::MulAdd(scale(span, half), splat(-ExpandedGroup::kZeroByte), own);
  }
};

/// Returns the next block of the panel.
HWY_INLINE const std::byte* expand_block(const Expansion& format, const std::byte* block,
                                         ExpandedGroup* to) {
  prefetch(block, kPrefetchDistance, format.block_bytes * kPanelWidth);
  format.expand(reinterpret_cast<const uint8_t*>(block), kPanelWidth, to);
  return block + format.block_bytes * kPanelWidth;
}

HWY_NOINLINE inline void multiply_expanded_row(Type type, const std::byte* panel, int64_t blocks,
                                               const Group* x, float* sums) {
  const Expansion format = expansion_of(type);
  ExpandedGroup expanded[Expansion::kMaxGroups];
  Floats totals[1][2] = {{splat(0), splat(0)}};
  for (int64_t block = 0; block < blocks; ++block) {
    panel = expand_block(format, panel, expanded);
    for (int group = 0; group < format.groups; ++group) {
      add_group<1>(ExpandedView{expanded[group], format}, x++, totals);
    }
  }
  store_floats(totals[0][0], sums);
  store_floats(totals[0][1], sums + kLanes);
}

HWY_NOINLINE inline void multiply_expanded_tiles(Type type, const std::byte* panel, int64_t blocks,
                                                 const Group* x, int64_t tiles, float* sums) {
  static_assert(kPieceGroups % Expansion::kMaxGroups == 0);
  const Expansion format = expansion_of(type);
  ExpandedGroup expanded[Expansion::kMaxGroups];
  DecodedGroup<ExpandedView::kMost, ExpandedView::kSpans> decoded[kPieceGroups];
  const int64_t groups = blocks * format.groups;
  std::fill_n(sums, tiles * kTileRows * kPanelWidth, 0.0F);
  for (int64_t first = 0; first < groups; first += kPieceGroups) {
    const int64_t count = std::min(kPieceGroups, groups - first);
    for (int64_t i = 0; i < count; i += format.groups) {
      panel = expand_block(format, panel, expanded);
      for (int group = 0; group < format.groups; ++group) {
        decoded[i + group].decode(ExpandedView{expanded[group], format},
                                  std::make_integer_sequence<int, kQuads>());
      }
    }
    add_tiles(decoded, count, x + first * kTileRows, groups, tiles, sums);
  }
}

inline PanelRoutines for_type(Type type) {
  PanelRoutines routines{};
  visit_format(BlockFormats{}, type, [&]<typename Format>(Format) {
    if constexpr (kFillsLanes<Format>) {
      routines = {multiply_row<Format>, multiply_tiles<Format>};
    } else if constexpr (kIsExpanded<Format>) {
      routines = {[](auto... arguments) { multiply_expanded_row(Format::kType, arguments...); },
                  [](auto... arguments) { multiply_expanded_tiles(Format::kType, arguments...); }};
    }
  });
  return routines;
}

inline constexpr QuantisedRoutines kQuantisedRoutines = {kTileRows, quantise, for_type};

}  // namespace outboard::cpu::simd::OUTBOARD_SIMD
HWY_AFTER_NAMESPACE();
