// Products with small matrices of weights, for kernels in which a team keeps 16 rows of a map in
// registers. A slab is such a matrix in f16, as 8 x 8 pieces; slabs stream through shared memory.
#pragma once

#include "device/gpu/kernels/tensor_core.cuh"

namespace outboard::gpu {

inline constexpr int kMapThreads = 256;
inline constexpr int kPieceBytes = 128;

/// For a kernel whose threads read their inputs through the first-level cache.
inline Geometry streaming(Geometry geometry) {
  geometry.streams = true;
  return geometry;
}

/// Which weight a slab holds at some place.
struct SlabElement {
  int output;
  int depth;

  /// Pieces lie along the depth first, and a row of a piece belongs to one output.
  static OUTBOARD_DEVICE SlabElement at(int index, int depths) {
    const int piece = index / 64;
    return {piece / (depths / 8) * 8 + index / 8 % 8, piece % (depths / 8) * 8 + index % 8};
  }
};

/// The channel that a column of a product stands for. The order gives each lane runs of kRun
/// neighbouring channels, which it reads or writes as one.
template <int kRun>
OUTBOARD_DEVICE int channel_of_column(int column) {
  const int within = column % (4 * kRun);
  return column - within + within % 8 / 2 * kRun + within / 8 * 2 + within % 2;
}

/// How teams multiply by a slab on any GPU. maps_hopper.cu has the other way.
struct TeamProducts {
  /// Goes between a thread's wait for its copies and the block's barrier.
  static OUTBOARD_DEVICE void publish_copies() {}

  /// Calls `meanwhile` once, while the product runs if that is possible.
  template <int kParts, int kSteps, typename Work>
  static OUTBOARD_DEVICE void add(float (&sums)[kParts][4], const uint32_t (&a)[kSteps][4],
                                  const std::byte* slab, const Work& meanwhile) {
    meanwhile();
    mma(sums, a, [&](int part, int octet, int row) {
      return slab + (part * 2 * kSteps + octet) * kPieceBytes + row * 16;
    });
  }
};

/// Brings `count` stages through kDepth places in shared memory. The whole block makes each call.
template <int kBytes, int kDepth, typename Products>
class StageRing {
 public:
  OUTBOARD_DEVICE StageRing(std::byte* shared, const std::byte* stages, int count)
      : shared_(shared), source_(stages), left_(count) {
#pragma unroll
    for (int place = 0; place + 1 < kDepth; ++place) fetch(place);
  }

  /// Also a barrier. A call of `refill` must follow, into the place of the stage before.
  OUTBOARD_DEVICE const std::byte* next() {
    wait_for_copies<kDepth - 2>();
    Products::publish_copies();
    __syncthreads();
    place_ = place_ + 1 == kDepth ? 0 : place_ + 1;
    return shared_ + place_ * kBytes;
  }

  OUTBOARD_DEVICE void refill() { fetch(place_ == 0 ? kDepth - 1 : place_ - 1); }

 private:
  OUTBOARD_DEVICE void fetch(int place) {
    if (left_-- > 0) {
      copy_together<kBytes, kMapThreads>(shared_ + place * kBytes, source_,
                                         static_cast<int>(threadIdx.x));
      source_ += kBytes;
    }
    commit_copies();
  }

  std::byte* shared_;
  const std::byte* source_;
  int left_;
  int place_ = kDepth - 1;
};

/// A lane's four neighbouring channels of row g (0) or g + 8 (1), from sums in runs of four.
template <int kParts>
OUTBOARD_DEVICE float4 run_of(const float (&sums)[kParts][4], int step, int row) {
  return {sums[2 * step][2 * row], sums[2 * step][2 * row + 1], sums[2 * step + 1][2 * row],
          sums[2 * step + 1][2 * row + 1]};
}

OUTBOARD_DEVICE float4 sum_of(float4 left, float4 right) {
  return {left.x + right.x, left.y + right.y, left.z + right.z, left.w + right.w};
}

/// To about 22 bits, and zero where the result would be subnormal.
OUTBOARD_DEVICE float fast_exp2(float x) {
#if defined(OUTBOARD_GPU_PTX)
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2f(x);
#endif
}

/// Within 7e-5 of the exact one, which is less than rounding it to f16 loses from 0.25 up. The
/// polynomial is fitted to the logarithm of the normal distribution's tail.
OUTBOARD_DEVICE float fitted_gelu(float x) {
  const float size = fabsf(x);
  const float tail = fast_exp2(
      fmaf(fmaf(fmaf(-0.02549795F, size, -0.49646923F), size, -1.1318399F), size, -1.0027468F));
  return fmaf(-size, tail, fmaxf(x, 0));
}

}  // namespace outboard::gpu
