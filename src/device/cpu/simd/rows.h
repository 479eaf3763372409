// RowRoutines: conversions, maps and reductions over arrays.
#pragma once

#include <limits>

#include "device/cpu/block_codes.h"
#include "device/cpu/simd/vectors.h"
#include "graph/scalar_math.h"
#include "tensor/blocks/formats.h"
#include "tensor/convert.h"

HWY_BEFORE_NAMESPACE();
namespace outboard::cpu::simd::OUTBOARD_SIMD {

template <Type kType>
void decode_floats(Rows from, int64_t count, float* to, int64_t to_stride) {
  for (int64_t row = 0; row < from.count; ++row, to += to_stride) {
    prefetch_later_row(from, row, count * float_bytes(kType));
    const std::byte* source = from.data + row * from.stride;
    int64_t i = 0;
    for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
      OUTBOARD_UNROLL
      for (int64_t j = 0; j < 4 * kLanes; j += kLanes) {
        store_floats(load_as_floats<kType>(source + (i + j) * float_bytes(kType)), to + i + j);
      }
    }
    for (; i + kLanes <= count; i += kLanes) {
      store_floats(load_as_floats<kType>(source + i * float_bytes(kType)), to + i);
    }
    if (i == count) continue;
    store_partly(load_partly<kType>(source + i * float_bytes(kType), count - i), count - i, to + i);
  }
}

template <typename Format>
HWY_INLINE void decode_block(const uint8_t* block, float* to) {
  uint8_t codes[Format::kElements];
  read_codes<Format>(block, codes);
  if constexpr (HasCodeBook<Format>) {
    for (uint8_t& code : codes) code = static_cast<uint8_t>(Format::code_book(code));
  }
  for (int first = 0; first < Format::kElements; first += Format::kScaleSpan) {
    const Affine affine = Format::affine(block + Format::kHeaderOffset, first / Format::kScaleSpan);
    OUTBOARD_UNROLL
    for (int i = 0; i < Format::kScaleSpan; i += kLanes) {
      const Floats levels =
          hn::Sub(load_small_integers(codes + first + i), splat(Format::kZeroPoint));
      const Floats scaled = hn::Mul(levels, splat(affine.scale));
      store_floats(Format::kHasOffset ? hn::Add(scaled, splat(affine.offset)) : scaled,
                   to + first + i);
    }
  }
}

template <typename Format>
void decode_blocks(Rows from, int64_t count, float* to, int64_t to_stride) {
  for (int64_t row = 0; row < from.count; ++row, to += to_stride) {
    prefetch_later_row(from, row, count / Format::kElements * Format::kBytes);
    const auto* block = reinterpret_cast<const uint8_t*>(from.data + row * from.stride);
    for (int64_t i = 0; i < count; i += Format::kElements, block += Format::kBytes) {
      decode_block<Format>(block, to + i);
    }
  }
}

/// The formats of KV caches and of most embedding tables. Others are not worth their compile time.
using OftenDecoded = FormatList<Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL, Q4_K, Q6_K>;

inline void decode(const Rows& from, int64_t count, float* to, int64_t to_stride) {
  switch (from.type) {
    case Type::f32: decode_floats<Type::f32>(from, count, to, to_stride); break;
    case Type::f16: decode_floats<Type::f16>(from, count, to, to_stride); break;
    case Type::bf16: decode_floats<Type::bf16>(from, count, to, to_stride); break;
    default:
      if (visit_format(OftenDecoded{}, from.type, [&]<typename Format>(Format) {
            decode_blocks<Format>(from, count, to, to_stride);
          }))
        break;
      for (int64_t row = 0; row < from.count; ++row) {
        decode_row(from.type, from.data + row * from.stride,
                   std::span(to + row * to_stride, count));
      }
  }
}

inline void encode_f16(const float* from, int64_t count, std::byte* to) {
  int64_t i = 0;
  if constexpr (kConvertsF16) {
    const hn::Rebind<hwy::float16_t, FloatTag> halves;
    for (; i + kLanes <= count; i += kLanes) {
      hn::StoreU(hn::DemoteTo(halves, load_floats(from + i)), halves,
                 reinterpret_cast<hwy::float16_t*>(to) + i);
    }
  }
  for (; i < count; ++i) store(to + 2 * i, float_to_f16(from[i]));
}

/// As float_to_bf16.
inline void encode_bf16(const float* from, int64_t count, std::byte* to) {
  const hn::Rebind<uint16_t, FloatTag> halves;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Floats values = load_floats(from + i);
    const Words bits = hn::BitCast(kWords, values);
    const Words odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
    const Words rounded = hn::IfThenElse(hn::RebindMask(kWords, hn::IsNaN(values)),
                                         hn::Or(bits, hn::Set(kWords, 0x400000)),
                                         hn::Add(hn::Add(bits, odd), hn::Set(kWords, 0x7fff)));
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(kInts, hn::ShiftRight<16>(rounded))), halves,
               reinterpret_cast<uint16_t*>(to) + i);
  }
  for (; i < count; ++i) store(to + 2 * i, float_to_bf16(from[i]));
}

/// to = function(inputs...), vector by vector.
template <typename Map, typename... Inputs>
HWY_INLINE void map(int64_t count, float* to, const Map& function, const Inputs*... inputs) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    store_floats(function(load_floats(inputs + i)...), to + i);
  if (i == count) return;
  store_partly(function(load_partly<Type::f32>(inputs + i, count - i)...), count - i, to + i);
}

/// The sum of term(x), in four chains that hide the latency of adding.
template <typename Term>
HWY_INLINE float sum_terms(const float* x, int64_t count, const Term& term) {
  Floats sums[4] = {splat(0), splat(0), splat(0), splat(0)};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    OUTBOARD_UNROLL
    for (int j = 0; j < 4; ++j) sums[j] = hn::Add(sums[j], term(load_floats(x + i + j * kLanes)));
  }
  Floats total = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for (; i + kLanes <= count; i += kLanes) total = hn::Add(total, term(load_floats(x + i)));
  if (i < count) {
    const Floats rest = term(load_partly<Type::f32>(x + i, count - i));
    total = hn::Add(total, hn::IfThenElseZero(hn::FirstN(kFloats, count - i), rest));
  }
  return sum_of(total);
}

inline void combine(Op op, const float* left, const float* right, int64_t count, float* to) {
  if (op == Op::add) {
    map(count, to, [](Floats a, Floats b) HWY_ATTR { return hn::Add(a, b); }, left, right);
  } else if (op == Op::subtract) {
    map(count, to, [](Floats a, Floats b) HWY_ATTR { return hn::Sub(a, b); }, left, right);
  } else if (op == Op::multiply) {
    map(count, to, [](Floats a, Floats b) HWY_ATTR { return hn::Mul(a, b); }, left, right);
  } else {
    map(count, to, [](Floats a, Floats b) HWY_ATTR { return hn::Div(a, b); }, left, right);
  }
}

inline void rescale(const float* x, int64_t count, float origin, float factor, float bias,
                    float* to) {
  const auto line = [=](Floats v) HWY_ATTR {
    return hn::MulAdd(hn::Sub(v, splat(origin)), splat(factor), splat(bias));
  };
  map(count, to, line, x);
}

/// numerator * logistic(x)
HWY_INLINE Floats times_logistic(Floats numerator, Floats x) {
  return hn::Div(numerator, hn::Add(splat(1), exponential(hn::Neg(x))));
}

/// The normal distribution's share beyond |x|, within 1e-7 (Abramowitz and Stegun, 7.1.26).
HWY_INLINE Floats normal_tail(Floats x) {
  const Floats t =
      hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.3275911F * 0.70710678F), splat(1)));
  Floats series = splat(1.061405429F);
  for (const float term : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F})
    series = hn::MulAdd(series, t, splat(term));
  return hn::Mul(hn::Mul(series, hn::Mul(t, splat(0.5F))),
                 exponential(hn::Mul(hn::Mul(x, x), splat(-0.5F))));
}

/// As `evaluate`, for the functions that models spend time in.
template <Function kFunction>
struct Activation {
  HWY_INLINE Floats operator()(Floats x) const {
    if constexpr (kFunction == Function::silu) {
      return times_logistic(x, x);
    } else if constexpr (kFunction == Function::sigmoid) {
      return times_logistic(splat(1), x);
    } else if constexpr (kFunction == Function::gelu_quick) {
      return times_logistic(x, hn::Mul(x, splat(1.702F)));
    } else if constexpr (kFunction == Function::gelu) {
      const Floats bend = hn::MulAdd(hn::Mul(x, x), splat(0.044715F), splat(1));
      return times_logistic(x, hn::Mul(hn::Mul(x, splat(1.5957691216F)), bend));
    } else if constexpr (kFunction == Function::gelu_erf) {
      const Floats tail = normal_tail(x);
      return hn::Mul(x, hn::IfThenElse(hn::Gt(x, splat(0)), hn::Sub(splat(1), tail), tail));
    } else if constexpr (kFunction == Function::tanh) {
      return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kFloats, x));
    } else if constexpr (kFunction == Function::relu) {
      return hn::IfThenElseZero(hn::Gt(x, splat(0)), x);
    } else {
      static_assert(kFunction == Function::square);
      return hn::Mul(x, x);
    }
  }
};

inline void apply(Function function, const float* x, int64_t count, float* to) {
  switch (function) {
    case Function::silu: map(count, to, Activation<Function::silu>(), x); break;
    case Function::sigmoid: map(count, to, Activation<Function::sigmoid>(), x); break;
    case Function::gelu_quick: map(count, to, Activation<Function::gelu_quick>(), x); break;
    case Function::gelu: map(count, to, Activation<Function::gelu>(), x); break;
    case Function::gelu_erf: map(count, to, Activation<Function::gelu_erf>(), x); break;
    case Function::tanh: map(count, to, Activation<Function::tanh>(), x); break;
    case Function::relu: map(count, to, Activation<Function::relu>(), x); break;
    case Function::square: map(count, to, Activation<Function::square>(), x); break;
    default:
      for (int64_t i = 0; i < count; ++i) to[i] = evaluate(function, x[i]);
  }
}

inline float sum(const float* x, int64_t count) {
  return sum_terms(x, count, [](Floats v) HWY_ATTR { return v; });
}

inline float squared_distance(const float* x, int64_t count, float origin) {
  return sum_terms(x, count, [=](Floats v) HWY_ATTR {
    const Floats distance = hn::Sub(v, splat(origin));
    return hn::Mul(distance, distance);
  });
}

inline float maximum(const float* x, int64_t count, float least) {
  Floats most = splat(least);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) most = hn::Max(load_floats(x + i), most);
  float peak = hn::GetLane(hn::MaxOfLanes(kFloats, most));
  for (; i < count; ++i) peak = x[i] > peak ? x[i] : peak;
  return peak;
}

inline void add_mask(float* scores, const float* mask, int64_t count, float slope) {
  const auto add = [=](Floats score, Floats bias) HWY_ATTR {
    const auto masked = hn::Eq(bias, splat(-std::numeric_limits<float>::infinity()));
    return hn::IfThenElse(masked, bias, hn::MulAdd(bias, splat(slope), score));
  };
  map(count, scores, add, scores, mask);
}

inline float exponentiate(float* x, int64_t count, float peak) {
  map(count, x, [=](Floats v) HWY_ATTR { return exponential(hn::Sub(v, splat(peak))); }, x);
  return sum(x, count);
}

inline constexpr RowRoutines kRowRoutines = {decode,  encode_f16, encode_bf16, combine,
                                             rescale, apply,      sum,         squared_distance,
                                             maximum, add_mask,   exponentiate};

}  // namespace outboard::cpu::simd::OUTBOARD_SIMD
HWY_AFTER_NAMESPACE();
