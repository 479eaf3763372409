#include <bit>

#include "device/gpu/kernels/experts.cuh"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {
namespace {

constexpr int kSortThreads = 512;
constexpr int kMixThreads = 256;
constexpr int kPlaceMultiple = 8;

struct SortArguments {
  ExpertChoice choice;
  SortedRows sorted;
  int tile_rows;
  int slot_bits;  // 2 to the power of so many neighbouring threads take one token's ids.
};

// The rows of one expert. The first bin is for rows that have none.
struct Bin {
  int count;
  int first_place;
  int first_tile;
};

// Visits this thread's rows with the numbers of their bins.
template <typename Visitor>
OUTBOARD_DEVICE void for_each_row(const SortArguments& args, const Context& context,
                                  const Visitor& visit) {
  constexpr int kBatch = 4;  // Loads that are in flight together.
  const ExpertChoice& choice = args.choice;
  const auto thread = static_cast<int>(threadIdx.x);
  const auto used = static_cast<int>(choice.result[1]);
  const auto tokens = static_cast<int>(choice.result[2]);
  const int stride = kSortThreads >> args.slot_bits;
#pragma unroll 1
  for (int slot = thread & ((1 << args.slot_bits) - 1); slot < used; slot += kSortThreads) {
#pragma unroll 1
    for (int first = thread >> args.slot_bits; first < tokens; first += kBatch * stride) {
      int ids[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        ids[i] = *id_address(choice.ids, slot, min(first + i * stride, tokens - 1));
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int token = first + i * stride;
        if (token < tokens)
          visit(token * used + slot, bounded(choice, ids[i], context) - kNoExpert);
      }
    }
  }
}

// Counts the bins before this one too, so that no block waits for another.
OUTBOARD_DEVICE Bin count_bin(const SortArguments& args, int own, const Context& context) {
  auto* counts = reinterpret_cast<int*>(dynamic_shared_memory());
  const auto thread = static_cast<int>(threadIdx.x);
  for (int bin = thread; bin <= own; bin += kSortThreads) counts[bin] = 0;
  __syncthreads();
  await_inputs(context);
  for_each_row(args, context, [&](int /*row*/, int bin) {
    if (bin <= own) atomicAdd(&counts[bin], 1);
  });
  __syncthreads();
  Bin found{counts[own], 0, 0};
#pragma unroll 1
  for (int bin = team_lane(); bin < own; bin += kTeamWidth) {
    found.first_place += round_up(counts[bin], kPlaceMultiple);
    found.first_tile += divide_up(counts[bin], args.tile_rows);
  }
  return {found.count, reduce_lanes<kTeamWidth>(found.first_place, Sum{}),
          reduce_lanes<kTeamWidth>(found.first_tile, Sum{})};
}

// Without ids every matrix has as many rows.
OUTBOARD_DEVICE Bin even_bin(const SortArguments& args, int own, const Context& context) {
  await_inputs(context);
  if (own == 0) return {};
  const int count = args.choice.rows() / args.choice.experts;
  return {count, (own - 1) * round_up(count, kPlaceMultiple),
          (own - 1) * divide_up(count, args.tile_rows)};
}

// A counting sort with a block for each bin.
__global__ void __launch_bounds__(kSortThreads)
    sort_rows(OUTBOARD_ARGUMENTS SortArguments args, Context context) {
  __shared__ int placed;
  const ExpertChoice& choice = args.choice;
  const SortedRows& sorted = args.sorted;
  const auto thread = static_cast<int>(threadIdx.x);
  const auto own = static_cast<int>(blockIdx.x);
  release_next_kernel();
  if (thread == 0) placed = 0;
  const Bin bin = choice.ids ? count_bin(args, own, context) : even_bin(args, own, context);

  // The last bin also marks all that is left over.
  const bool last = own == choice.experts;
  auto* tiles = reinterpret_cast<ExpertTile*>(context.work + sorted.tiles_offset) + bin.first_tile;
  auto* rows = reinterpret_cast<int*>(context.work + sorted.rows_offset) + bin.first_place;
  const int tile_count =
      last ? sorted.tile_count - bin.first_tile : divide_up(bin.count, args.tile_rows);
#pragma unroll 1
  for (int i = thread; i < tile_count; i += kSortThreads) {
    const int before = i * args.tile_rows;
    tiles[i] = {own + kNoExpert, bin.first_place + before,
                max(min(bin.count - before, args.tile_rows), 0)};
  }
  const int place_count =
      last ? sorted.place_count - bin.first_place : round_up(bin.count, kPlaceMultiple);
#pragma unroll 1
  for (int i = bin.count + thread; i < place_count; i += kSortThreads) rows[i] = -1;

  if (choice.ids) {
    for_each_row(args, context, [&](int row, int other) {
      if (other == own) rows[atomicAdd(&placed, 1)] = row;
    });
    return;
  }
#pragma unroll 1
  for (int i = thread; i < bin.count; i += kSortThreads)
    rows[i] = row_of_matrix(choice, own - 1, i);
}

__global__ void __launch_bounds__(kMixThreads)
    mix_rows(OUTBOARD_ARGUMENTS Mixture mixture, Context context) {
  begin_kernel(context);
  const int blocks_per_token = divide_up(mixture.columns, kMixThreads);
  const int64_t token = blockIdx.x / blocks_per_token;
  const int column = static_cast<int>(blockIdx.x % blocks_per_token * kMixThreads + threadIdx.x);
  if (column >= mixture.columns) return;
  const int64_t element = token * mixture.columns + column;
  const float first_addend = mixture.addends[0] != nullptr ? mixture.addends[0][element] : 0;
  const float second_addend = mixture.addends[1] != nullptr ? mixture.addends[1][element] : 0;
  const float* factors = mixture.factors + token * mixture.used;
  const float* rows = mixture.rows + token * mixture.used * mixture.columns + column;
  float sum = 0;
#pragma unroll 8
  for (int slot = 0; slot < mixture.used; ++slot)
    sum = fmaf(factors[slot], rows[int64_t{slot} * mixture.columns], sum);
  mixture.output[element] = sum + first_addend + second_addend;
}

}  // namespace

SortedRows add_row_sort(Launches& launches, const ExpertChoice& choice, int tile_rows) {
  const int rows = choice.rows();
  const int bins = choice.experts + 1;
  const int used_bins = std::min(rows, bins);
  SortedRows sorted;
  sorted.tile_count = used_bins + (rows - used_bins) / tile_rows;
  // Kernels may read a whole tile from the last place.
  sorted.place_count =
      round_up(rows + used_bins * (kPlaceMultiple - 1) + tile_rows, kPlaceMultiple);
  sorted.tiles_offset = launches.take_work(sizeof(ExpertTile) * sorted.tile_count);
  sorted.rows_offset = launches.take_work(sizeof(int) * sorted.place_count);
  const auto slots = static_cast<unsigned>(std::min<int64_t>(choice.result[1], kSortThreads));
  launches.add("experts_sort", sort_rows,
               {bins, kSortThreads, bins * static_cast<int>(sizeof(int))},
               {choice, sorted, tile_rows, std::countr_zero(std::bit_ceil(slots))});
  return sorted;
}

void add_mixture(Launches& launches, const Mixture& mixture) {
  launches.add("experts_mix", mix_rows,
               {int64_t{mixture.tokens} * divide_up(mixture.columns, kMixThreads), kMixThreads},
               mixture);
}

}  // namespace outboard::gpu
