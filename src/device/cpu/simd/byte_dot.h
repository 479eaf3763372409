// The dot product of bytes, which Highway 1.0 lacks. No other file uses a processor's intrinsics.
#pragma once

#include <algorithm>

#include "device/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace outboard::cpu::simd::OUTBOARD_SIMD {

// ByteDot<kMost> sums, in each 32-bit lane, the products of four unsigned bytes up to kMost with
// four signed bytes from -127 to 127. `add<kStep>` is called with kStep counting from 0 to at most
// 7, and then `total<kSteps>` once. kRegisters says how many vectors it keeps.

#if HWY_TARGET == HWY_AVX3

template <int kMost>
class ByteDot {
 public:
  static constexpr int kRegisters = 1;

  template <int kStep>
  HWY_INLINE void add(Words weights, Words x) {
    if constexpr (kStep == 0) sum_ = hn::Zero(kInts);
    // Highway's AVX3 target does not enable VNNI, whose presence available_routines has checked.
    __m512i sum = sum_.raw;
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(weights.raw), "v"(x.raw));
    sum_.raw = sum;
  }
  template <int kSteps>
  HWY_INLINE Ints total() const {
    return sum_;
  }

 private:
  Ints sum_;
};

#elif HWY_TARGET == HWY_AVX2

/// Adds pairs of products in 16 bits for as long as they cannot overflow.
template <int kMost>
class ByteDot {
  static constexpr int kRun = std::min(8, INT16_MAX / (2 * 127 * kMost));

 public:
  static constexpr int kRegisters = kRun == 8 ? 1 : 2;

  template <int kStep>
  HWY_INLINE void add(Words weights, Words x) {
    __m256i pairs = _mm256_maddubs_epi16(weights.raw, x.raw);
    if constexpr (kStep % kRun != 0) pairs = _mm256_add_epi16(pairs, run_.raw);
    // Keeps the compiler from putting off all additions to the end, and spilling the products.
    asm("" : "+x"(pairs));
    run_.raw = pairs;
    if constexpr ((kStep + 1) % kRun == 0) sum_ = kStep < kRun ? widen() : hn::Add(sum_, widen());
  }
  template <int kSteps>
  HWY_INLINE Ints total() const {
    if constexpr (kSteps < kRun) return widen();
    return kSteps % kRun == 0 ? sum_ : hn::Add(sum_, widen());
  }

 private:
  HWY_INLINE Ints widen() const { return {_mm256_madd_epi16(run_.raw, _mm256_set1_epi16(1))}; }

  Shorts run_;
  Ints sum_;
};

/// Even one pair of products with whole bytes can overflow, so their nibbles go separately.
template <>
class ByteDot<255> {
 public:
  static constexpr int kRegisters = 2;

  template <int kStep>
  HWY_INLINE void add(Words weights, Words x) {
    const Words nibbles = hn::Set(kWords, 0x0f0f0f0fU);
    low_.add<kStep>(hn::And(weights, nibbles), x);
    high_.add<kStep>(hn::And(hn::ShiftRight<4>(weights), nibbles), x);
  }
  template <int kSteps>
  HWY_INLINE Ints total() const {
    return hn::Add(low_.total<kSteps>(), hn::ShiftLeft<4>(high_.total<kSteps>()));
  }

 private:
  ByteDot<15> low_;
  ByteDot<15> high_;
};

#else

/// Each single product fits in 16 bits.
template <int kMost>
class ByteDot {
 public:
  static constexpr int kRegisters = 2;

  // GCC would compile an implicit constructor without the target's instructions.
  HWY_INLINE ByteDot() : sum_(hn::Zero(kInts)) {}

  template <int kStep>
  HWY_INLINE void add(Words weights, Words x) {
    const Shorts low_bytes = hn::Set(kShorts, 0xff);
    const Shorts inputs = hn::BitCast(kShorts, x);
    const Shorts even = hn::Mul(hn::And(hn::BitCast(kShorts, weights), low_bytes),
                                hn::ShiftRight<8>(hn::ShiftLeft<8>(inputs)));
    const Shorts odd = hn::Mul(hn::And(hn::BitCast(kShorts, hn::ShiftRight<8>(weights)), low_bytes),
                               hn::ShiftRight<8>(inputs));
    const Ints four = kMost <= 128 ? widen(hn::Add(even, odd)) : hn::Add(widen(even), widen(odd));
    sum_ = hn::Add(sum_, four);
  }
  template <int kSteps>
  HWY_INLINE Ints total() const {
    return sum_;
  }

 private:
  static HWY_INLINE Ints widen(Shorts pairs) {
    const Ints both = hn::BitCast(kInts, pairs);
    return hn::Add(hn::ShiftRight<16>(both), hn::ShiftRight<16>(hn::ShiftLeft<16>(both)));
  }

  Ints sum_;
};

#endif

}  // namespace outboard::cpu::simd::OUTBOARD_SIMD
HWY_AFTER_NAMESPACE();
