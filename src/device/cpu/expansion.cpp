#include "device/cpu/expansion.h"

#include "device/cpu/block_codes.h"
#include "device/cpu/packed_layout.h"

namespace outboard::cpu {
namespace {

template <typename Format>
OUTBOARD_PORTABLE uint32_t eight_nibbles(const uint8_t* block, int group, int octet) {
  if constexpr (HasGrid<Format>) {
    return read_grid_codes<Format>(block, group, octet);
  } else {
    const uint64_t bytes =
        read_eight_codes<Format>(block, group * simd::kGroupElements + 8 * octet);
    return static_cast<uint32_t>(bytes | bytes >> 28);
  }
}

template <typename Format>
OUTBOARD_PORTABLE void expand_group(const uint8_t* block, int group, int row, ExpandedGroup& to) {
#pragma GCC unroll 4
  for (int octet = 0; octet < 4; ++octet) {
    to.codes[octet][row] = eight_nibbles<Format>(block, group, octet);
  }
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    const Affine affine = read_affine<Format>(block, (2 * group + half) * 16 / Format::kScaleSpan);
    to.scales[half][row] = affine.scale;
    if constexpr (Format::kHasOffset) to.offsets[half][row] = affine.offset;
  }
}

template <typename Format>
void expand(const uint8_t* __restrict blocks, int rows, ExpandedGroup* __restrict to) {
  for (int row = 0; row < rows; ++row, blocks += Format::kBytes) {
#pragma GCC unroll 8
    for (int group = 0; group < Format::kElements / simd::kGroupElements; ++group) {
      expand_group<Format>(blocks, group, row, to[group]);
    }
  }
}

}  // namespace

Expansion expansion_of(Type type) {
  Expansion expansion;
  visit_format(BlockFormats{}, type, [&]<typename Format>(Format) {
    if constexpr (kIsExpanded<Format>) {
      static_assert(Format::kLowBits + Format::kHighBits <= 4);
      static_assert(Format::kElements <= Expansion::kMaxGroups * simd::kGroupElements);
      expansion = {expand<Format>, Format::kElements / simd::kGroupElements, Format::kBytes,
                   Format::kHasOffset};
      for (int code = 0; code < 16; ++code) {
        expansion.book.at(code) =
            static_cast<uint8_t>(level<Format>(code) + ExpandedGroup::kZeroByte);
      }
    }
  });
  return expansion;
}

}  // namespace outboard::cpu
