// Joining the parts of flash attention that different teams and blocks have computed.
#pragma once

#include "device/gpu/kernels/attention_flash_share.cuh"
#include "device/gpu/kernels/quads.cuh"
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

OUTBOARD_DEVICE void store_result(const Arguments& args, Type type, RowIndex at, int quad,
                                  Part part) {
  if (quad * 4 >= args.caches[1].columns) return;
  part.merge({sink_of(args.attention.scoring, at.i2), 1}, {});
  const float factor = inverse_total(part.total);
  const Quads<1> result{
      {part.sums.x * factor, part.sums.y * factor, part.sums.z * factor, part.sums.w * factor}};
  result.write(
      type, args.attention.output.row(at.i2, at.i1, at.i3), [&](int) { return quad; }, UINT32_MAX);
}

// The parts of one row in Context::work. For each split there are the sums, then the statistics.
class SplitParts {
 public:
  OUTBOARD_DEVICE SplitParts(const Arguments& args, int unsplit, int row, int quads,
                             const Context& context)
      : first_(reinterpret_cast<float4*>(context.work + args.parts_offset) +
               (int64_t{unsplit} * args.part_rows + row) * args.splits * (quads + 1)),
        splits_(args.splits),
        quads_(quads) {}

  OUTBOARD_DEVICE void put(int split, int quad, const Part& part) const {
    of(split)[quad] = part.sums;
    if (quad == 0) of(split)[quads_] = {part.peak, part.total, 0, 0};
  }

  /// Of every `step`th batch of splits, from batch `first`.
  OUTBOARD_DEVICE Part merged(int quad, int first, int step) const {
    Part part;
#pragma unroll 1
    for (int split = first * kPartsInFlight; split < splits_; split += step * kPartsInFlight) {
      float2 statistics[kPartsInFlight];
      float4 sums[kPartsInFlight];
#pragma unroll
      for (int i = 0; i < kPartsInFlight; ++i) {
        const float4* stored = of(min(split + i, splits_ - 1));
        statistics[i] = load_from_peer(reinterpret_cast<const float2*>(stored + quads_));
        sums[i] = load_from_peer(stored + quad);
      }
#pragma unroll
      for (int i = 0; i < kPartsInFlight; ++i) {
        if (split + i < splits_) part.merge(statistics[i], sums[i]);
      }
    }
    return part;
  }

 private:
  OUTBOARD_DEVICE float4* of(int split) const { return first_ + split * (quads_ + 1); }

  float4* first_;
  int splits_;
  int quads_;
};

// Merges the teams' parts, and then, in the last block to finish, those of the splits.
template <int kColumns>
OUTBOARD_DEVICE void merge_and_store(const Arguments& args, const Share& share, Fixed& fixed,
                                     const float* team_sums, Type type, const Context& context) {
  constexpr int kSliceQuads = kColumns / 4;
  const Teams& teams = share.teams;
  const int quads = teams.slices == 1 ? kSliceQuads : args.part_quads;
  const int thread = static_cast<int>(threadIdx.x);
  for (int item = thread; item < share.rows * quads; item += share.threads) {
    const int row = item / quads;
    const int quad = item % quads;
    Part part;
    for (int group = 0; group < teams.cell_groups; ++group) {
      const int team =
          (row / kTeamRows * teams.cell_groups + group) * teams.slices + quad / kSliceQuads;
      const int slot = team * kTeamRows + row % kTeamRows;
      part.merge(load<float2>(&fixed.statistics[slot]),
                 load<float4>(team_sums + slot * sums_pitch(kColumns) + quad % kSliceQuads * 4));
    }
    if (args.splits == 1) {
      store_result(args, type, share.query(row), quad, part);
    } else {
      SplitParts(args, share.unsplit, row, quads, context).put(share.split, quad, part);
    }
  }
  if (args.splits == 1 || args.merging_lanes > 0) return;
  __syncthreads();
  if (thread == 0) fixed.last = arrive_last(&context.counters[share.unsplit], args.splits);
  __syncthreads();
  if (!fixed.last) return;
  for (int item = thread; item < share.rows * quads; item += share.threads) {
    const SplitParts parts(args, share.unsplit, item / quads, quads, context);
    store_result(args, type, share.query(item / quads), item % quads,
                 parts.merged(item % quads, 0, 1));
  }
}

/// The splits' parts, where there are too many for one block: args.merging_lanes share each quad.
OUTBOARD_DEVICE void merge_in_grid(const Arguments& args, const Context& context) {
  const int lanes = args.merging_lanes;
  const int block_items = args.part_rows * args.part_quads;
  const int items = args.blocks / args.splits * block_items;
  for (auto thread = static_cast<int>(grid_thread()); thread - team_lane() < items * lanes;
       thread += static_cast<int>(grid_threads())) {
    const int item = min(thread / lanes, items - 1);
    const Share share(args, args.teams, item / block_items * args.splits);
    const int row = item % block_items / args.part_quads;
    const int quad = item % args.part_quads;
    const SplitParts parts(args, share.unsplit, min(row, share.rows - 1), args.part_quads, context);
    Part part = parts.merged(quad, thread % lanes, lanes);
    for (int distance = 1; distance < lanes; distance *= 2) {
      const auto other = [&](float value) { return shuffle_xor(value, distance); };
      part.merge({other(part.peak), other(part.total)},
                 {other(part.sums.x), other(part.sums.y), other(part.sums.z), other(part.sums.w)});
    }
    if (thread == item * lanes && row < share.rows)
      store_result(args, args.attention.output.type, share.query(row), quad, part);
  }
}

}  // namespace outboard::gpu::flash
