// As much of HIP, and of clang's built-in functions for AMD, as the kernels' lane logic uses.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "device/gpu/instruction_models.h"

// NOLINTBEGIN(readability-identifier-naming): the names are given.
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define HIP_DYNAMIC_SHARED(Type, name) static Type name[(64 << 10) / sizeof(Type)];

struct alignas(8) uint2 {
  uint32_t x, y;
};
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};
struct alignas(8) float2 {
  float x, y;
};
struct EmulatedIndex {
  unsigned x;
};

#define threadIdx (EmulatedIndex{static_cast<unsigned>(outboard::test::emulated.index)})
#define blockDim (EmulatedIndex{static_cast<unsigned>(outboard::test::emulated.block_threads)})
inline constexpr EmulatedIndex blockIdx{0};
inline constexpr EmulatedIndex gridDim{1};

template <typename T>
T max(T left, T right) {
  return std::max(left, right);
}
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }
inline unsigned __lane_id() { return outboard::test::emulated.lane(); }

// Named by code that no test runs.
uint64_t wall_clock64();
const void* __builtin_amdgcn_kernarg_segment_ptr();
unsigned __builtin_amdgcn_atomic_inc32(unsigned* counter, unsigned highest, int order,
                                       const char* scope);

// The meetings order memory.
inline void __builtin_amdgcn_fence(int /*order*/, const char* /*scope*/) {}
inline void __builtin_amdgcn_sched_barrier(int /*mask*/) {}
inline void __builtin_amdgcn_wave_barrier() { outboard::test::emulated.team->wait(); }
inline void __builtin_amdgcn_s_barrier() { outboard::test::emulated.block->wait(); }

/// The address counts bytes, and wraps around the wave. The other team may be inactive, so reading
/// from it is a fault.
inline int __builtin_amdgcn_ds_bpermute(int address, int value) {
  using outboard::test::emulated;
  const int source = address / 4 % outboard::test::kWaveWidth;
  EXPECT_EQ(source / 32, emulated.lane() / 32);
  return emulated.team->exchange(emulated.lane() % 32, value).at(source % 32);
}

inline int __builtin_amdgcn_sudot4(bool left_signed, int left, bool right_signed, int right,
                                   int sum, bool /*clamp*/) {
  const auto byte = [](int word, int index, bool is_signed) {
    const int bits = word >> 8 * index & 0xff;
    return is_signed && bits >= 128 ? bits - 256 : bits;
  };
  for (int i = 0; i < 4; ++i) sum += byte(left, i, left_signed) * byte(right, i, right_signed);
  return sum;
}

inline int __builtin_amdgcn_sdot4(int left, int right, int sum, bool clamp) {
  return __builtin_amdgcn_sudot4(true, left, true, right, sum, clamp);
}

template <typename Halves>
float __builtin_amdgcn_fdot2(Halves left, Halves right, float sum, bool /*clamp*/) {
  for (int i = 0; i < 2; ++i) sum += static_cast<float>(left[i]) * static_cast<float>(right[i]);
  return sum;
}

template <typename Halves, typename Floats>
Floats __builtin_amdgcn_mfma_f32_16x16x4f16(Halves a, Halves b, Floats c, int cbsz, int abid,
                                            int blgp) {
  EXPECT_EQ(cbsz | abid | blgp, 0) << "broadcasts are not modelled";
  return outboard::test::run_matrix_instruction<outboard::test::Mfma>(a, b, c);
}

template <typename Halves, typename Floats>
Floats __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(Halves a, Halves b, Floats c) {
  return outboard::test::run_matrix_instruction<outboard::test::WmmaGfx11>(a, b, c);
}

template <typename Halves, typename Floats>
Floats __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(Halves a, Halves b, Floats c) {
  return outboard::test::run_matrix_instruction<outboard::test::WmmaGfx12>(a, b, c);
}
// NOLINTEND(readability-identifier-naming)
