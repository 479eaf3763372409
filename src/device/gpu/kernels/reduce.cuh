// Reductions in a fixed order. Every participating thread gets the result.
#pragma once

#include "device/gpu/kernels/platform.cuh"

namespace outboard::gpu {

struct Sum {
  template <typename T>
  OUTBOARD_DEVICE T operator()(T left, T right) const {
    return left + right;
  }
};

struct Max {
  template <typename T>
  OUTBOARD_DEVICE T operator()(T left, T right) const {
    return max(left, right);
  }
};

/// Orders like the magnitude, but with NaN on top, where a float maximum would lose it.
OUTBOARD_DEVICE uint32_t magnitude_bits(float value) {
  return __float_as_uint(value) & 0x7fffffffU;
}

/// Over aligned runs of kLanes threads.
template <int kLanes, typename T, typename Combine>
OUTBOARD_DEVICE T reduce_lanes(T value, Combine combine) {
  static_assert(kLanes <= kTeamWidth);
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, shuffle_xor(value, distance));
  }
  return value;
}

/// The block is a whole number of teams.
template <typename T, typename Combine>
OUTBOARD_DEVICE T reduce_block(T value, Combine combine, T neutral) {
  __shared__ T of_team[1024 / kTeamWidth];
  value = reduce_lanes<kTeamWidth>(value, combine);
  const unsigned lane = threadIdx.x % kTeamWidth;
  __syncthreads();
  if (lane == 0) of_team[threadIdx.x / kTeamWidth] = value;
  __syncthreads();
  return reduce_lanes<kTeamWidth>(lane < blockDim.x / kTeamWidth ? of_team[lane] : neutral,
                                  combine);
}

/// Counts one of `parts` as done. True for the last, which then sees the others' writes. The
/// caller has synchronised the threads of its part, and one of them calls this.
OUTBOARD_DEVICE bool arrive_last(unsigned* counter, int parts) {
  fence_device();
  const bool last = increment_wrapping(counter, parts - 1) == static_cast<unsigned>(parts - 1);
  if (last) fence_device();
  return last;
}

}  // namespace outboard::gpu
