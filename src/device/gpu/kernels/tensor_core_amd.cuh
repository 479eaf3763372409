// The matrix product of tensor_core.cuh on AMD: MFMA, WMMA, or dot products where there is neither.
//
// The first operand reaches the lanes that need it by shuffles, once for all parts. The second is
// read from shared memory by whichever lane needs it.
#pragma once

#include "device/gpu/kernels/platform.cuh"
#include "tensor/float16.h"

namespace outboard::gpu {

/// Of one column of b, the four values from depth 8 * octet + 4 * half.
template <bool kTransposed, typename RowAt>
OUTBOARD_DEVICE uint2 four_deep(const RowAt& b, int part, int column, int octet, int half) {
  if constexpr (kTransposed) {
    const auto at = [&](int i) -> uint32_t {
      return load<uint16_t>(b(part, octet, 4 * half + i) + column * 2);
    };
    return {at(0) | at(1) << 16, at(2) | at(3) << 16};
  } else {
    return load<uint2>(b(part, octet, column) + half * 8);
  }
}

#if defined(OUTBOARD_GPU_MFMA) || defined(OUTBOARD_GPU_WMMA_GFX11) || \
    defined(OUTBOARD_GPU_WMMA_GFX12)

// These instructions make 16 x 16 results, and are given the transposed product. Lane 16h + j of a
// team brings kLanePairs pairs of row j of a, and the same depths of column column_of_lane(j) of b,
// counted through kPartsAtOnce parts. It leaves with columns 4h to 4h + 3 of each part of row j.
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

// Row i of a result goes to the 16 lanes from 16 * (i / 4), so a team gets only eight columns.
inline constexpr int kPartsAtOnce = 1;
OUTBOARD_DEVICE int column_of_lane(int j) { return j % 8; }

// Each 16 lanes feed a product of their own, so a NaN in one team never reaches the other. Every
// lane receives four results of each product, and keeps those of its team's two.
struct LaneProduct {
  Vectors<16>::Floats blocks{};

  OUTBOARD_DEVICE void add(const Pairs<4>& b, const Pairs<4>& a) {
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      blocks = __builtin_amdgcn_mfma_f32_16x16x4f16(Pairs<2>{{b.at[i], b.at[i + 1]}}.halves(),
                                                    Pairs<2>{{a.at[i], a.at[i + 1]}}.halves(),
                                                    blocks, 0, 0, 0);
    }
  }
  OUTBOARD_DEVICE float operator[](int i) const {
    const float of_first_team = blocks[i] + blocks[4 + i];
    const float of_second_team = blocks[8 + i] + blocks[12 + i];
    return wave_lane() < kTeamWidth ? of_first_team : of_second_team;
  }
};

#else

inline constexpr int kPartsAtOnce = 2;

#if defined(OUTBOARD_GPU_WMMA_GFX11)
// Row i of the result goes to register i / 2 of half i % 2 of the wave.
OUTBOARD_DEVICE int column_of_lane(int j) { return j / 8 * 8 + j % 2 * 4 + j / 2 % 4; }
#else
// Row i of the result goes to register i % 8 of half i / 8 of the wave.
OUTBOARD_DEVICE int column_of_lane(int j) { return j / 4 % 2 * 8 + j / 8 * 4 + j % 4; }
#endif

struct LaneProduct {
  Vectors<8>::Floats sums{};

  OUTBOARD_DEVICE void add(const Pairs<kLanePairs>& b, const Pairs<kLanePairs>& a) {
#if defined(OUTBOARD_GPU_WMMA_GFX11)
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(b.halves(), a.halves(), sums);
#else
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(b.halves(), a.halves(), sums);
#endif
  }
  OUTBOARD_DEVICE float operator[](int i) const { return sums[i]; }
};

#endif

// Lane 4g + t wants two columns from each of the lanes that hold rows g and g + 8. Even and odd t
// ask them in opposite orders, so that a lane is asked for one value at a time.
OUTBOARD_DEVICE void collect(float (&sums)[4], const LaneProduct& product, int part) {
  const int lane = team_lane();
  const bool odd = lane % 2 == 1;
  const bool upper = lane % 16 < 8;
  const int asked_first = lane % 4 / 2 * 16 + lane % 2 * 8 + lane / 4;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const float for_even = product[4 * part + i];
    const float for_odd = product[4 * part + 2 + i];
    const float first = from_lane(upper ? for_even : for_odd, asked_first);
    const float second = from_lane(upper ? for_odd : for_even, asked_first ^ 8);
    sums[i] += odd ? second : first;
    sums[2 + i] += odd ? first : second;
  }
  settle(sums);
}

template <bool kTransposed, int kParts, int kSteps, typename RowAt>
OUTBOARD_DEVICE void add_product(float (&sums)[kParts][4], const uint32_t (&a)[kSteps][4],
                                 const RowAt& b) {
  constexpr int kStepsAtOnce = std::min(kSteps, 16 / kLanePairs);  // Sixteen registers of a.
  static_assert(kSteps % kStepsAtOnce == 0);
  const int j = team_lane() % 16;
  const int column = column_of_lane(j);
  // Where a lane's pair i lies in a step: in which octet, and in which half of that.
  const auto octet_of = [](int i) { return i / (kLanePairs / 2); };
  const auto half_of = [](int i) { return kLanePairs == 8 ? i / 2 % 2 : team_lane() / 16; };
#pragma unroll
  for (int first = 0; first < kSteps; first += kStepsAtOnce) {
    Pairs<kLanePairs> of_a[kStepsAtOnce];
#pragma unroll
    for (int at = 0; at < kStepsAtOnce * kLanePairs; ++at) {
      const int i = at % kLanePairs;
      const uint32_t(&step)[4] = a[first + at / kLanePairs];
      const int holder = j % 8 * 4 + half_of(i) * 2 + i % 2;
      const uint32_t upper = from_lane(step[2 * octet_of(i)], holder);
      const uint32_t lower = from_lane(step[2 * octet_of(i) + 1], holder);
      of_a[at / kLanePairs].at[i] = j < 8 ? upper : lower;
    }
#pragma unroll
    for (int part = 0; part < kParts; part += kPartsAtOnce) {
      LaneProduct product;
#pragma unroll
      for (int step = 0; step < kStepsAtOnce; ++step) {
        Pairs<kLanePairs> of_b;
#pragma unroll
        for (int i = 0; i < kLanePairs; i += 2) {
          const uint2 four = four_deep<kTransposed>(b, part + column / 8, column % 8,
                                                    2 * (first + step) + octet_of(i), half_of(i));
          of_b.at[i] = four.x;
          of_b.at[i + 1] = four.y;
        }
        product.add(of_b, of_a[step]);
      }
#pragma unroll
      for (int i = 0; i < kPartsAtOnce; ++i) collect(sums[part + i], product, i);
    }
  }
}

#else

template <bool kTransposed, int kParts, int kSteps, typename RowAt>
OUTBOARD_DEVICE void add_product(float (&sums)[kParts][4], const uint32_t (&a)[kSteps][4],
                                 const RowAt& b) {
  const int lane = team_lane();
  uint32_t waiting[kSteps][4];
#pragma unroll
  for (int i = 0; i < kSteps * 4; ++i) waiting[i / 4][i % 4] = a[i / 4][i % 4];
  // Unrolled, these two loops take minutes to compile. Registers have no index, so the operands
  // queue up, and the first two are always the ones in use.
#pragma unroll 1
  for (int octet = 0; octet < 2 * kSteps; ++octet) {
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
      const int holder = lane / 4 * 4 + 2 * half;
      const uint2 upper = {from_lane(waiting[0][0], holder), from_lane(waiting[0][0], holder + 1)};
      const uint2 lower = {from_lane(waiting[0][1], holder), from_lane(waiting[0][1], holder + 1)};
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const uint2 x = four_deep<kTransposed>(b, part, lane % 4 * 2 + i, octet, half);
          sums[part][i] = dot2(upper.y, x.y, dot2(upper.x, x.x, sums[part][i]));
          sums[part][2 + i] = dot2(lower.y, x.y, dot2(lower.x, x.x, sums[part][2 + i]));
        }
        if (part % 2 == 1) settle(sums[part]);
      }
    }
#pragma unroll
    for (int i = 2; i < kSteps * 4; ++i) waiting[(i - 2) / 4][(i - 2) % 4] = waiting[i / 4][i % 4];
  }
}

#endif

template <int kParts, int kSteps, typename RowAt>
OUTBOARD_DEVICE void mma(float (&sums)[kParts][4], const uint32_t (&a)[kSteps][4], const RowAt& b) {
  add_product<false>(sums, a, b);
}

template <int kParts, int kSteps, typename RowAt>
OUTBOARD_DEVICE void mma_transposed(float (&sums)[kParts][4], const uint32_t (&a)[kSteps][4],
                                    const RowAt& b) {
  add_product<true>(sums, a, b);
}

}  // namespace outboard::gpu
