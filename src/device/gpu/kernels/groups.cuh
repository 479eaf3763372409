// Groups of lanes whose size, a power of two up to a team, is chosen at run time.
#pragma once

#include <bit>

#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {

/// The smallest group with a lane for each of `items`, or else a team.
inline int group_for(int64_t items) {
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(items, kTeamWidth))));
}

OUTBOARD_DEVICE int group_lane(int lanes) { return static_cast<int>(threadIdx.x) & (lanes - 1); }

/// The whole team takes part.
template <typename T, typename Combine>
OUTBOARD_DEVICE T reduce_group(T value, Combine combine, int lanes) {
#pragma unroll
  for (int distance = kTeamWidth / 2; distance > 0; distance /= 2) {
    if (distance < lanes) value = combine(value, shuffle_xor(value, distance));
  }
  return value;
}

/// Calls `visit(item, real)` with a group for each item. Spare groups of a team are given the last
/// item once more, with `real` false, so that they can take part in its shuffles.
template <typename Visitor>
OUTBOARD_DEVICE void for_each_group(int64_t items, int lanes, const Visitor& visit) {
  const int shift = 31 - __clz(lanes);
  for (int64_t thread = grid_thread(); (thread - team_lane()) >> shift < items;
       thread += grid_threads()) {
    const int64_t item = thread >> shift;
    visit(item < items ? item : items - 1, item < items);
  }
}

}  // namespace outboard::gpu
