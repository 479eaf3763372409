// Where the bits of packed weights are.
//
// A matrix is cut into panels of neighbouring rows, the last filled up with zeros. A panel is its
// blocks one after another, and within a block every field is stored for all the panel's rows side
// by side. So each lane of a vector works on a row of its own, no product needs a shuffle or a sum
// across lanes, and a panel is read from front to back. A block's fields are:
//
//   factors      f16: one for the scales, then one for the offsets if the format has them
//   multipliers  int8, if the header has more than factors: for each span's scale, then offset
//   codes        for each group of 32 elements, kLowBits words and then kHighBits words
//
// A word is four bytes, and byte i holds bits of element i of several quads (four elements).
#pragma once

#include "device/cpu/simd/routines.h"
#include "tensor/blocks/formats.h"

namespace outboard::cpu {

/// The formats that this layout holds in about their own size. expansion.h has the others.
template <typename Format>
inline constexpr bool kFillsLanes =
    is_listed<Format>(FormatList<Q4_K, Q6_K, Q8_0, Q5_K, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL, IQ4_XS,
                                 Q1_0, Q2_0, TQ2_0>{});

template <typename Format>
inline constexpr bool kIsExpanded =
    !kFillsLanes<Format> && Format::kElements % simd::kGroupElements == 0;

/// Offsets and sizes are for one row: multiply them by the panel's width.
template <typename Format>
struct PackedBlock {
  static_assert(Format::kElements % simd::kGroupElements == 0);
  static_assert(Format::kScaleSpan == 16 || Format::kScaleSpan == 32);
  static_assert(8 % Format::kLowBits == 0 &&
                (Format::kHighBits == 0 || 8 % Format::kHighBits == 0));

  static constexpr int kGroups = Format::kElements / simd::kGroupElements;
  static constexpr int kSpans = Format::kElements / Format::kScaleSpan;
  static constexpr int kFactors = Format::kHasOffset ? 2 : 1;
  static constexpr bool kHasMultipliers = Format::kHeaderBytes > 2 * kFactors;
  static constexpr int kCodeBits = Format::kLowBits + Format::kHighBits;

  static constexpr int64_t kMultipliersAt = int64_t{2} * kFactors;
  static constexpr int64_t kCodesAt = kMultipliersAt + (kHasMultipliers ? kFactors * kSpans : 0);
  static constexpr int64_t kGroupBytes = int64_t{4} * kCodeBits;
  static constexpr int64_t kBytes = kCodesAt + kGroups * kGroupBytes;

  /// Signed codes are stored with this bit flipped, which makes them unsigned.
  static constexpr int kSignBit = Format::kLowBits == 8 ? 0x80 : 0;

  /// The word of a group, and the shift within its bytes, of a quad's low and high bits.
  static constexpr int low_word(int quad) { return quad * Format::kLowBits / 8; }
  static constexpr int low_shift(int quad) { return quad * Format::kLowBits % 8; }
  static constexpr int high_word(int quad) {
    return Format::kLowBits + quad * Format::kHighBits / 8;
  }
  static constexpr int high_shift(int quad) { return quad * Format::kHighBits % 8; }
};

}  // namespace outboard::cpu
