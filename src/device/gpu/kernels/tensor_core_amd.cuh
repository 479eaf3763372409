// The matrix step of tensor_core.cuh on AMD: MFMA, WMMA, or dot products where there is neither.
//
// The first operand reaches the lanes that need it by shuffles, which the compiler shares among
// the steps that use it. The second is read from shared memory by whichever lane needs it. Depth
// is counted in pairs: pair p is elements 2p and 2p + 1 of a row of a or of a column of b.
#pragma once

#include "device/gpu/kernels/platform.cuh"
#include "tensor/float16.h"

namespace outboard::gpu {

template <typename RowAt, bool kTransposed>
struct SecondOperand {
  RowAt row_at;
  int first_row;

  OUTBOARD_DEVICE uint32_t pair(int column, int p) const {
    if constexpr (kTransposed) {
      const uint32_t even = load<uint16_t>(row(2 * p) + column * 2);
      const uint32_t odd = load<uint16_t>(row(2 * p + 1) + column * 2);
      return even | odd << 16;
    } else {
      const auto two = load<uint2>(row((p >> 2) * 8 + column) + (p & 2) * 4);
      return (p & 1) == 0 ? two.x : two.y;
    }
  }

  OUTBOARD_DEVICE const std::byte* row(int index) const { return row_at(first_row + index); }
};

template <typename RowAt, bool kTransposed>
struct SecondOperands {
  SecondOperand<RowAt, kTransposed> front;
  SecondOperand<RowAt, kTransposed> back;
};

template <typename RowAt>
OUTBOARD_DEVICE SecondOperands<RowAt, false> load_matrices(const RowAt& row_at) {
  return {{row_at, 0}, {row_at, 16}};
}

template <typename RowAt>
OUTBOARD_DEVICE SecondOperands<RowAt, true> load_transposed_matrices(const RowAt& row_at) {
  return {{row_at, 0}, {row_at, 16}};
}

#if defined(OUTBOARD_GPU_MFMA) || defined(OUTBOARD_GPU_WMMA_GFX11) || \
    defined(OUTBOARD_GPU_WMMA_GFX12)

// These instructions make 16 x 16 results, and are given the transposed product, with each of b's
// eight columns twice. Lane 16h + j of a team brings kLanePairs pairs of row j of a, and the same
// pairs of column column_of_lane(j) of b. It leaves with columns 4h to 4h + 3 of row j of a * b.
#if defined(OUTBOARD_GPU_WMMA_GFX11)
inline constexpr int kLanePairs = 8;  // Both halves of the wave must bring everything.
#else
inline constexpr int kLanePairs = 4;
#endif

template <int kPairs>
struct Pairs {
  uint32_t at[kPairs];

  OUTBOARD_DEVICE auto halves() const {
    return reinterpret_bits<typename Vectors<2 * kPairs>::Halves>(*this);
  }
};

#if defined(OUTBOARD_GPU_MFMA)

// Row i of a result goes to the 16 lanes from 16 * (i / 4), so each team gets all eight columns.
OUTBOARD_DEVICE int column_of_lane(int j) { return j % 8; }

// Each 16 lanes feed a product of their own, so a NaN in one team never reaches the other. Every
// lane receives four results of each product, and keeps those of its team's two.
OUTBOARD_DEVICE Vectors<4>::Floats multiply_lanes(const Pairs<4>& b, const Pairs<4>& a) {
  Vectors<16>::Floats blocks{};
#pragma unroll
  for (int i = 0; i < 4; i += 2) {
    blocks = __builtin_amdgcn_mfma_f32_16x16x4f16(Pairs<2>{{b.at[i], b.at[i + 1]}}.halves(),
                                                  Pairs<2>{{a.at[i], a.at[i + 1]}}.halves(), blocks,
                                                  0, 0, 0);
  }
  Vectors<4>::Floats product{};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float of_first_team = blocks[i] + blocks[4 + i];
    const float of_second_team = blocks[8 + i] + blocks[12 + i];
    product[i] = wave_lane() < kTeamWidth ? of_first_team : of_second_team;
  }
  return product;
}

#elif defined(OUTBOARD_GPU_WMMA_GFX11)

// Row i of the result goes to register i / 2 of half i % 2 of the wave.
OUTBOARD_DEVICE int column_of_lane(int j) { return j % 2 * 4 + j / 2 % 4; }

OUTBOARD_DEVICE Vectors<8>::Floats multiply_lanes(const Pairs<8>& b, const Pairs<8>& a) {
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(b.halves(), a.halves(), Vectors<8>::Floats{});
}

#else

// Row i of the result goes to register i % 8 of half i / 8 of the wave.
OUTBOARD_DEVICE int column_of_lane(int j) { return j / 8 * 4 + j % 4; }

OUTBOARD_DEVICE Vectors<8>::Floats multiply_lanes(const Pairs<4>& b, const Pairs<4>& a) {
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(b.halves(), a.halves(),
                                                          Vectors<8>::Floats{});
}

#endif

template <typename Second>
OUTBOARD_DEVICE void mma(float (&sums)[4], const uint32_t (&a)[4], const Second& b) {
  const int lane = team_lane();
  const int j = lane % 16;
  Pairs<kLanePairs> of_a;
  Pairs<kLanePairs> of_b;
#pragma unroll
  for (int i = 0; i < kLanePairs; ++i) {
    const int far = i / (kLanePairs / 2);
    const int t = kLanePairs == 8 ? i % 4 : lane / 16 * 2 + i % 2;
    const uint32_t upper = from_lane(a[2 * far], j % 8 * 4 + t);
    const uint32_t lower = from_lane(a[2 * far + 1], j % 8 * 4 + t);
    of_a.at[i] = j < 8 ? upper : lower;
    of_b.at[i] = b.pair(column_of_lane(j), 4 * far + t);
  }
  const auto product = multiply_lanes(of_b, of_a);

  // Lane 4g + t wants two columns from each of the lanes that hold rows g and g + 8. Even and odd
  // t ask them in opposite orders, so that a lane is asked for one value at a time.
  const bool odd = lane % 2 == 1;
  const int asked_first = lane % 4 / 2 * 16 + lane % 2 * 8 + lane / 4;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const float for_even = product[i];
    const float for_odd = product[2 + i];
    const float first = from_lane(j < 8 ? for_even : for_odd, asked_first);
    const float second = from_lane(j < 8 ? for_odd : for_even, asked_first ^ 8);
    sums[i] += odd ? second : first;
    sums[2 + i] += odd ? first : second;
  }
  settle(sums);
}

#else

// The first Vega widens f16 before it multiplies. Sharing the widened values among steps would take
// more registers than it has, so there the compiler is kept from seeing that they are the same.
OUTBOARD_DEVICE uint32_t kept_narrow(uint32_t pair) {
#if defined(__GFX9__) && !defined(OUTBOARD_GPU_DOT2)
  asm volatile("" : "+v"(pair));
#endif
  return pair;
}

template <typename Second>
OUTBOARD_DEVICE void mma(float (&sums)[4], const uint32_t (&a)[4], const Second& b) {
  const int lane = team_lane();
#if defined(__NVCC__)
#pragma unroll 1  // Unrolled, it takes nvcc minutes for each kernel.
#else
#pragma unroll
#endif
  for (int p = 0; p < 8; ++p) {
    const uint32_t upper = kept_narrow(from_lane(p < 4 ? a[0] : a[2], lane / 4 * 4 + p % 4));
    const uint32_t lower = kept_narrow(from_lane(p < 4 ? a[1] : a[3], lane / 4 * 4 + p % 4));
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint32_t column = b.pair(lane % 4 * 2 + i, p);
      sums[i] = dot2(upper, column, sums[i]);
      sums[2 + i] = dot2(lower, column, sums[2 + i]);
    }
    if (p % 4 == 3) settle(sums);
  }
}

#endif

}  // namespace outboard::gpu
