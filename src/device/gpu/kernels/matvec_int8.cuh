// The arithmetic of a matrix-vector product: activations as int8 with a scale for each 32, and
// their dot products with a tile.
#pragma once

#include "device/gpu/kernels/lane_group.cuh"
#include "device/gpu/kernels/matvec.h"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {

struct alignas(16) GroupScales {
  float scale;
  float sums[3];  ///< Of the values as quantised: the first 16, the last 16, all.
};

// Four neighbouring threads hold a group of 32, eight values each.
OUTBOARD_DEVICE void quantise_octet(const float (&values)[8], int octet, int octets,
                                    uint2* activations, GroupScales* scales) {
  uint32_t peak = 0;
#pragma unroll
  for (const float value : values) peak = max(peak, magnitude_bits(value));
  const float scale = __uint_as_float(reduce_lanes<4>(peak, Max{})) * (1.0F / 127);
  const float inverse = scale > 1e-37F ? __fdividef(1, scale) : 0;
  uint32_t quads[2];
#pragma unroll
  for (int quad = 0; quad < 2; ++quad) {
    // Adding 1.5 * 2^23 leaves the rounded integer in the low byte.
    const auto code = [&](int i) {
      return __float_as_uint(fmaf(values[4 * quad + i], inverse, 0x1.8p23F));
    };
    quads[quad] = __byte_perm(__byte_perm(code(0), code(2), 0x40),
                              __byte_perm(code(1), code(3), 0x40), 0x5410);
  }
  const int own =
      reduce_lanes<2>(dot4(quads[0], 0x01010101U, dot4(quads[1], 0x01010101U, 0)), Sum{});
  const int other = shuffle_xor(own, 2);
  if (octet >= octets) return;
  activations[octet] = {quads[0], quads[1]};
  if (octet % 4 == 0) {
    scales[octet / 4] = {scale,
                         {scale * static_cast<float>(own), scale * static_cast<float>(other),
                          scale * static_cast<float>(own + other)}};
  }
}

// Returns this thread's share of the input's sum of squares. kBatch loads are in flight at once.
template <int kThreads, int kBatch, bool kWeighted>
OUTBOARD_DEVICE float quantise_input(const Matvec& matvec, const float* const& input,
                                     uint2* activations, GroupScales* scales) {
  const int octets = round_up(matvec.columns, kTileColumns) / 8;
  const auto fetch = [&](const float* row, int octet, int part) {
    return octet * 8 < matvec.columns ? load<float4>(row + octet * 8 + part * 4) : float4{};
  };
  float squares = 0;
  for (int first = static_cast<int>(threadIdx.x); first - team_lane() < octets;
       first += kBatch * kThreads) {
    float4 inputs[kBatch][2];
    float4 weights[kBatch][2];
#pragma unroll
    for (int i = 0; i < 2 * kBatch; ++i) {
      inputs[i / 2][i % 2] = fetch(input, first + i / 2 * kThreads, i % 2);
      if (kWeighted)
        weights[i / 2][i % 2] = fetch(matvec.norm_weight, first + i / 2 * kThreads, i % 2);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first - team_lane() + i * kThreads >= octets) break;
      const auto element = [](const float4(&pair)[2], int j) {
        const float4& four = pair[j / 4];
        return j % 4 == 0 ? four.x : j % 4 == 1 ? four.y : j % 4 == 2 ? four.z : four.w;
      };
      float values[8];
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        values[j] = element(inputs[i], j);
        squares = fmaf(values[j], values[j], squares);
        if (kWeighted) values[j] *= element(weights[i], j);
      }
      quantise_octet(values, first + i * kThreads, octets, activations, scales);
    }
  }
  return squares;
}

/// Adds the products of rows g and g + 8 with this lane's columns.
template <typename Format>
OUTBOARD_DEVICE void multiply_tile_as(const std::byte* tile, const uint4* activations,
                                      const GroupScales* scales, float (&sums)[2]) {
  constexpr int kSpans = LaneGroup<Format>::kSpans;
  constexpr int kHalvesAtOnce = is_listed<Format>(CommonFormats{}) ? 2 : 1;
#pragma unroll kHalvesAtOnce
  for (int half = 0; half < 2; ++half) {
    const int group = half * 4 + (team_lane() & 3);
    const uint4 front = activations[2 * group];
    const uint4 back = activations[2 * group + 1];
    const uint32_t quads[] = {front.x, front.y, front.z, front.w, back.x, back.y, back.z, back.w};
    const GroupScales x = scales[group];
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const LaneGroup<Format> weights(half_of_tile<Format>(tile, half), lower);
#pragma unroll
      for (int span = 0; span < kSpans; ++span) {
        int dot = 0;
#pragma unroll
        for (int i = 0; i < 8 / kSpans; ++i) {
          const int quad = span * (8 / kSpans) + i;
          dot = dot4(weights.quad(quad), quads[quad], dot);
        }
        // The codes went in as they are; zero point and offset act on the activations' sum.
        const float x_sum = x.sums[kSpans == 1 ? 2 : span];
        float levels = static_cast<float>(dot) * x.scale;
        if (Format::kZeroPoint != 0) levels = fmaf(-Format::kZeroPoint, x_sum, levels);
        sums[lower] = fmaf(weights.affine(span).scale, levels, sums[lower]);
        if (Format::kHasOffset) sums[lower] = fmaf(weights.affine(span).offset, x_sum, sums[lower]);
      }
    }
  }
}

template <typename Format>
OUTBOARD_DEVICE void multiply_tile(Type type, const std::byte* tile, const uint4* activations,
                                   const GroupScales* scales, float (&sums)[2]) {
  if constexpr (std::is_same_v<Format, OtherFormat>) {
    visit_other_format(type, [&]<typename Actual>(Actual) OUTBOARD_INLINED {
      multiply_tile_as<Actual>(tile, activations, scales, sums);
    });
  } else {
    multiply_tile_as<Format>(tile, activations, scales, sums);
  }
}

}  // namespace outboard::gpu
