// The vector types of the instruction set being compiled, and what all routines do with them.
#pragma once

#include <hwy/highway.h>
// After highway.h, which chooses the target.
#include <hwy/contrib/math/math-inl.h>

#include <cstring>

#include "device/cpu/simd/routines.h"
#include "tensor/float16.h"

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define OUTBOARD_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace outboard::cpu::simd::OUTBOARD_SIMD {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
inline constexpr FloatTag kFloats;
inline constexpr hn::Repartition<int32_t, FloatTag> kInts;
inline constexpr hn::Repartition<uint32_t, FloatTag> kWords;
inline constexpr hn::Repartition<int16_t, FloatTag> kShorts;
inline constexpr hn::Repartition<uint8_t, FloatTag> kBytes;

using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<decltype(kInts)>;
using Words = hn::Vec<decltype(kWords)>;
using Shorts = hn::Vec<decltype(kShorts)>;

inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr int64_t kPanelWidth = 2 * kLanes;
static_assert(kPanelWidth <= kMaxPanelWidth);

inline constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
/// Elsewhere Highway's conversions neither round to nearest nor know infinity.
inline constexpr bool kConvertsF16 =
    HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load_floats(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store_floats(Floats values, float* to) { hn::StoreU(values, kFloats, to); }
HWY_INLINE float sum_of(Floats values) { return hn::GetLane(hn::SumOfLanes(kFloats, values)); }

constexpr int64_t float_bytes(Type type) { return type == Type::f32 ? 4 : 2; }

/// One vector of a float type.
template <Type kType>
HWY_INLINE Floats load_as_floats(const std::byte* from) {
  if constexpr (kType == Type::f32) {
    return load_floats(reinterpret_cast<const float*>(from));
  } else if constexpr (kType == Type::f16 && kConvertsF16) {
    const hn::Rebind<hwy::float16_t, FloatTag> halves;
    return hn::PromoteTo(kFloats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
  } else {
    const hn::Rebind<uint16_t, FloatTag> halves;
    const Words bits = hn::ShiftLeft<16>(
        hn::PromoteTo(kWords, hn::LoadU(halves, reinterpret_cast<const uint16_t*>(from))));
    if constexpr (kType == Type::bf16) return hn::BitCast(kFloats, bits);
    // As f16_to_float.
    const Words rest = hn::ShiftRight<4>(hn::ShiftLeft<1>(bits));
    const Floats finite = hn::Mul(hn::BitCast(kFloats, rest), splat(0x1p112F));
    const Floats special = hn::Or(finite, hn::BitCast(kFloats, hn::Set(kWords, 0x7f800000U)));
    return hn::CopySignToAbs(hn::IfThenElse(hn::Lt(finite, splat(0x1p16F)), finite, special),
                             hn::BitCast(kFloats, bits));
  }
}

/// Fewer than kLanes elements, then zeros.
template <Type kType>
HWY_INLINE Floats load_partly(const void* from, int64_t count) {
  HWY_ALIGN std::byte padded[kLanes * float_bytes(kType)] = {};
  std::memcpy(padded, from, count * float_bytes(kType));
  return load_as_floats<kType>(padded);
}

HWY_INLINE void store_partly(Floats values, int64_t count, float* to) {
  HWY_ALIGN float all[kLanes];
  store_floats(values, all);
  std::memcpy(to, all, count * sizeof(float));
}

/// One vector of signed bytes.
HWY_INLINE Floats load_small_integers(const void* from) {
  const hn::Rebind<int8_t, FloatTag> narrow;
  const auto bytes = hn::LoadU(narrow, static_cast<const int8_t*>(from));
  return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, bytes));
}

/// `bytes` from `distance` after `base`, which may be past the end of its memory.
HWY_INLINE void prefetch(const std::byte* base, int64_t distance, int64_t bytes) {
  constexpr int64_t kCacheLine = 64;
  constexpr int kSecondLevel = 2;  // It can await more lines at once than the first.
  const uintptr_t first = reinterpret_cast<uintptr_t>(base) + distance;
#pragma GCC unroll 4
  for (int64_t i = 0; i < bytes; i += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(first + i), 0, kSecondLevel);
  }
}

/// Short rows that lie apart, such as one head's cells in a KV cache, are more than the processor
/// foresees. Asking for them in step with the work matters: it drops most of a burst.
HWY_INLINE void prefetch_later_row(const Rows& rows, int64_t row, int64_t bytes) {
  constexpr int64_t kRowsAhead = 16;
  constexpr int64_t kShortRowBytes = 512;
  if (rows.count == 1 || bytes > kShortRowBytes) return;
  prefetch(rows.data, (row + kRowsAhead) * rows.stride, bytes);
}

/// For any x. Results that would be subnormal, and so slow to compute with, are zero.
HWY_INLINE Floats exponential(Floats x) {
  const Floats least = splat(-87);
  const Floats result = hn::Exp(kFloats, hn::Min(hn::Max(x, least), splat(89)));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(hn::Lt(x, least), result));
}

}  // namespace outboard::cpu::simd::OUTBOARD_SIMD
HWY_AFTER_NAMESPACE();
