// Joining the parts of flash attention that different teams and blocks have computed.
#pragma once

#include "device/gpu/kernels/attention_flash_share.cuh"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu::flash {

// Four columns of a row's result over some of the cells, not yet normalised.
struct Part {
  float peak = -kInfinity;
  float total = 0;
  float4 sums{};

  OUTBOARD_DEVICE void merge(float2 statistics, float4 other) {
    const float new_peak = fmaxf(peak, statistics.x);
    const float own = relative_weight(peak, new_peak);
    const float added = relative_weight(statistics.x, new_peak);
    peak = new_peak;
    total = total * own + statistics.y * added;
    sums = {sums.x * own + other.x * added, sums.y * own + other.y * added,
            sums.z * own + other.z * added, sums.w * own + other.w * added};
  }
};

// Merges the teams' parts, and then, in the last block to finish, those of the splits.
template <int kHead, int kBlockRows>
OUTBOARD_DEVICE void merge_and_store(const FlashArguments& args, const Share& share, Fixed& fixed,
                                     const float* team_sums, const Context& context) {
  constexpr int kQuads = kHead / 4;
  const auto finish = [&](Part part, int row, int quad) {
    const RowIndex at = share.query(row);
    part.merge({sink_of(args.attention.scoring, at.i2), 1}, {});
    const float factor = inverse_total(part.total);
    store(args.attention.output.row(at.i2, at.i1, at.i3) + quad * sizeof(float4),
          float4{part.sums.x * factor, part.sums.y * factor, part.sums.z * factor,
                 part.sums.w * factor});
  };
  // For each row and split: the sums, then the statistics.
  const auto split_part = [&](int row, int split) {
    return reinterpret_cast<float4*>(context.work + args.parts_offset) +
           ((int64_t{share.unsplit} * kBlockRows + row) * args.splits + split) * (kQuads + 1);
  };
  for (int item = static_cast<int>(threadIdx.x); item < share.rows * kQuads; item += kThreads) {
    const int row = item / kQuads;
    const int quad = item % kQuads;
    Part part;
#pragma unroll
    for (int slot = row; slot < row + kTeams * kTeamRows; slot += kBlockRows) {
      part.merge(fixed.statistics[slot], load<float4>(team_sums + slot * (kHead + 8) + quad * 4));
    }
    if (args.splits == 1) {
      finish(part, row, quad);
    } else {
      split_part(row, share.split)[quad] = part.sums;
      if (quad == 0) split_part(row, share.split)[kQuads] = {part.peak, part.total, 0, 0};
    }
  }
  if (args.splits == 1) return;
  __syncthreads();
  if (threadIdx.x == 0) fixed.last = arrive_last(&context.counters[share.unsplit], args.splits);
  __syncthreads();
  if (!fixed.last) return;
  for (int item = static_cast<int>(threadIdx.x); item < share.rows * kQuads; item += kThreads) {
    constexpr int kBatch = 4;  // Loads in flight.
    Part part;

#pragma unroll 1
    for (int first = 0; first < args.splits; first += kBatch) {
      float2 statistics[kBatch];
      float4 sums[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const float4* stored = split_part(item / kQuads, min(first + i, args.splits - 1));
        statistics[i] = load_from_peer(reinterpret_cast<const float2*>(stored + kQuads));
        sums[i] = load_from_peer(stored + item % kQuads);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < args.splits) part.merge(statistics[i], sums[i]);
      }
    }
    finish(part, item / kQuads, item % kQuads);
  }
}

}  // namespace outboard::gpu::flash
