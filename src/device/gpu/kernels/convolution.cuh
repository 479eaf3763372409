// A convolution as an implicit product on tensor cores. A block brings a tile of the map and its
// border to shared memory in f16, 64 channels at a time, and every tap reads it at another offset.
#pragma once

#include <cfloat>

#include "device/gpu/kernels/convolution.h"
#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/slabs.cuh"
#include "graph/scalar_math.h"

namespace outboard::gpu {

struct MapPosition {
  int x;
  int y;
  int map;
};

/// Where up to four neighbouring channels of the result start.
struct RunPlace : MapPosition {
  int channel;
};

OUTBOARD_DEVICE bool lies_in(int position, int64_t extent) {
  return static_cast<unsigned>(position) < static_cast<unsigned>(extent);
}

/// With zeros after the `left` that exist. A wide run is aligned, and whole if it exists.
OUTBOARD_DEVICE float4 read_run(const float* run, int left, bool wide) {
  if (left <= 0) return {0, 0, 0, 0};
  if (wide) return load<float4>(run);
  return {run[0], left > 1 ? run[1] : 0, left > 2 ? run[2] : 0, left > 3 ? run[3] : 0};
}

struct ExactGelu {
  OUTBOARD_DEVICE float operator()(float x) const { return evaluate(Function::gelu_erf, x); }
};

/// A convolution whose filters a kernel before it has put into the layout that it wants.
struct PackedConvolution : Convolution {
  uint64_t offset;  ///< In Context::work.
  int count;        ///< Of filters.
  int padded_count;
  bool wide_input;   ///< Four channels of x can be read as one.
  bool wide_output;  ///< The same for the bias, the residual and the result.

  /// Takes sums through the rest of the step, skipping what lies outside the result. `place_of(i)`
  /// is the place of run i, of which kWidth values count. All loads come before the first store,
  /// since none could pass it.
  template <int kWidth, int kRuns, typename PlaceOf, typename Gelu>
  OUTBOARD_DEVICE void finish(float4 (&runs)[kRuns], const PlaceOf& place_of,
                              const Gelu& gelu) const {
    const bool wide = kWidth == 4 && wide_output;
    const auto left_at = [&](const RunPlace& at) {
      const bool inside =
          at.x < static_cast<int>(output.shape[1]) && at.y < static_cast<int>(output.shape[2]);
      return inside ? min(count - at.channel, kWidth) : 0;
    };
    const auto add = [&](const auto& address_of) {
#pragma unroll
      for (int i = 0; i < kRuns; ++i) {
        const RunPlace at = place_of(i);
        runs[i] = sum_of(runs[i], read_run(address_of(at), left_at(at), wide));
      }
    };
    const auto apply = [&](const auto& function) {
#pragma unroll
      for (float4& run : runs)
        run = float4{function(run.x), function(run.y), function(run.z), function(run.w)};
    };
    if (bias != nullptr) add([&](const RunPlace& at) { return bias + at.channel; });
    if (activation == Activation::gelu) apply(gelu);
    if (activation == Activation::leaky) apply([&](float y) { return fmaxf(y, y * slope); });
    if (residual != nullptr) {
      add([&](const RunPlace& at) {
        return residual + ((at.map * output.shape[2] + at.y) * output.shape[1] + at.x) * count +
               at.channel;
      });
    }
#pragma unroll
    for (int i = 0; i < kRuns; ++i) put(place_of(i), runs[i], left_at(place_of(i)), wide);
  }

 private:
  OUTBOARD_DEVICE void put(RunPlace at, float4 run, int left, bool wide) const {
    const auto columns = static_cast<int>(output.columns());
    std::byte* row = output.row(at.x, at.y, at.map);
#pragma unroll 1
    for (; left > 0; --left, ++at.channel) {
      for (; at.channel >= columns; at.channel -= columns) row += strip_bytes;
      if (wide) return store(row + at.channel * 4, run);
      store(row + at.channel * output.strides[0], run.x);
      run = float4{run.y, run.z, run.w, 0};
    }
  }
};

/// A team has one row of the tile. The slabs are for each block of filters, each kDepth channels,
/// and each tap.
struct ConvolutionTile {
  static constexpr int kWidth = 16;
  static constexpr int kHeight = kMapThreads / kTeamWidth;
  static constexpr int kMaxTaps = 3;  ///< Along each axis.
  static constexpr int kPitch = kWidth + kMaxTaps - 1;
  static constexpr int kPositions = kPitch * (kHeight + kMaxTaps - 1);
  static constexpr int kDepth = 64;
  static constexpr int kBytes = kPositions * kDepth * 2;
  static constexpr int kRingDepth = 3;

  /// Every other position has its halves exchanged, so that two neighbours cover all the banks.
  static OUTBOARD_DEVICE std::byte* address(int position, int channel) {
    return dynamic_shared_memory() + position * kDepth * 2 + (channel * 2 ^ position % 2 * kDepth);
  }

  /// Stores this thread's share times `scale`, and returns its largest magnitude.
  static OUTBOARD_DEVICE float stage(const PackedConvolution& args, MapPosition corner,
                                     int first_channel, float scale) {
    constexpr int kAtOnce = kMapThreads / (kDepth / 4);
    constexpr int kBatch = 6;  // Loads in flight.
    const int within = static_cast<int>(threadIdx.x) % (kDepth / 4) * 4;
    const int left = static_cast<int>(args.x.columns()) - first_channel - within;
    const auto fetch = [&](int position) -> float4 {
      const int x = (corner.x + position % kPitch - args.axes[0].before) >> args.doublings;
      const int y = (corner.y + position / kPitch - args.axes[1].before) >> args.doublings;
      const bool inside =
          position < kPositions && lies_in(x, args.x.shape[1]) && lies_in(y, args.x.shape[2]);
      return read_run(
          reinterpret_cast<const float*>(args.x.row(x, y, corner.map)) + first_channel + within,
          inside ? left : 0, args.wide_input);
    };
    float peak = 0;
#pragma unroll 1
    for (int first = static_cast<int>(threadIdx.x) / (kDepth / 4); first < kPositions;
         first += kBatch * kAtOnce) {
      float4 runs[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) runs[i] = fetch(first + i * kAtOnce);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * kAtOnce >= kPositions) break;
        const float4 run = runs[i];
        peak = fmaxf(peak,
                     fmaxf(fmaxf(fabsf(run.x), fabsf(run.y)), fmaxf(fabsf(run.z), fabsf(run.w))));
        store(address(first + i * kAtOnce, within), uint2{f16_pair(run.x * scale, run.y * scale),
                                                          f16_pair(run.z * scale, run.w * scale)});
      }
    }
    return peak * scale;
  }

  /// This team's row as one tap sees it. Channels are in runs of eight.
  static OUTBOARD_DEVICE void read(int tap_x, int tap_y, uint32_t (&operand)[kDepth / 16][4]) {
#pragma unroll
    for (int i = 0; i < kDepth / 16; ++i) {
      const int half = i / 2;
      const int row = i % 2;
      const int position = (team_index() + tap_y) * kPitch + tap_x + team_lane() / 4 + 8 * row;
      const auto run = load<uint4>(address(position, half * 32 + team_lane() % 4 * 8));
      operand[2 * half][row] = run.x;
      operand[2 * half][2 + row] = run.y;
      operand[2 * half + 1][row] = run.z;
      operand[2 * half + 1][2 + row] = run.w;
    }
  }
};

template <int kFilters, typename Products>
__global__ void OUTBOARD_BOUNDS(kMapThreads, 3)
    convolve_tiles(OUTBOARD_ARGUMENTS PackedConvolution args, Context context) {
  using Tile = ConvolutionTile;
  constexpr int kSlabBytes = kFilters * Tile::kDepth * 2;
  constexpr float kLargestHalf = 65504;
  constexpr float kShrink = 0x1p-8F;
  begin_kernel(context);
  unsigned rest = blockIdx.x;
  const auto digit = [&](int64_t extent, int step) {
    const unsigned radix = divide_up(static_cast<int>(extent), step);
    const auto index = static_cast<int>(rest % radix);
    rest /= radix;
    return index * step;
  };
  const int first_filter = digit(args.count, kFilters);
  const MapPosition corner{digit(args.output.shape[1], Tile::kWidth),
                           digit(args.output.shape[2], Tile::kHeight), static_cast<int>(rest)};
  const auto channels = static_cast<int>(args.x.columns());
  const int slabs = divide_up(channels, Tile::kDepth) * args.axes[0].size * args.axes[1].size;
  StageRing<kSlabBytes, Tile::kRingDepth, Products> ring(
      dynamic_shared_memory() + Tile::kBytes,
      context.work + args.offset + int64_t{first_filter / kFilters} * slabs * kSlabBytes, slabs);

  float sums[kFilters / 8][4] = {};
  float scale = 1;  // Of the tile and the sums. It falls where f16 would overflow.
  for (int first = 0; first < channels; first += Tile::kDepth) {
    if (first > 0) __syncthreads();
    for (;;) {
      const float peak = reduce_block(Tile::stage(args, corner, first, scale), Max{}, 0.0F);
      if (peak <= kLargestHalf || peak > FLT_MAX) break;
      scale *= kShrink;
#pragma unroll
      for (int i = 0; i < kFilters / 2; ++i) sums[i / 4][i % 4] *= kShrink;
    }
#pragma unroll 1
    for (int tap_y = 0; tap_y < args.axes[1].size; ++tap_y) {
#pragma unroll 1
      for (int tap_x = 0; tap_x < args.axes[0].size; ++tap_x) {
        uint32_t operand[Tile::kDepth / 16][4];
        Tile::read(tap_x, tap_y, operand);
        Products::add(sums, operand, ring.next(), [&] { ring.refill(); });
      }
    }
  }
  const float growth = 1 / scale;
  float4 runs[kFilters / 8];
#pragma unroll
  for (int i = 0; i < kFilters / 8; ++i) {
    const float4 run = run_of(sums, i / 2, i % 2);
    runs[i] = float4{run.x * growth, run.y * growth, run.z * growth, run.w * growth};
  }
  const auto place_of = [&](int i) {
    return RunPlace{{corner.x + team_lane() / 4 + i % 2 * 8, corner.y + team_index(), corner.map},
                    first_filter + i / 2 * 16 + team_lane() % 4 * 4};
  };
  args.finish<4>(runs, place_of, [](float y) { return fitted_gelu(y); });
}

/// Filters in a block, if there are more than kFewFilters.
inline constexpr int kManyFilters = 64;
inline constexpr int kFewFilters = 16;

using ConvolutionKernel = void (*)(PackedConvolution, Context);
/// For kManyFilters.
ConvolutionKernel hopper_convolution_kernel();

}  // namespace outboard::gpu
