#include "device/gpu/kernels/experts.cuh"

namespace outboard::gpu {
namespace {

constexpr int kSortThreads = 1024;
constexpr int kMixThreads = 256;
constexpr int kPlaceMultiple = 8;

struct SortArguments {
  ExpertChoice choice;
  SortedRows sorted;
  int tile_rows;
};

// Of this lane and those before it.
OUTBOARD_DEVICE int sum_up_to_lane(int value) {
#pragma unroll
  for (int distance = 1; distance < kTeamWidth; distance *= 2) {
    const int earlier = from_lane(value, max(team_lane() - distance, 0));
    if (team_lane() >= distance) value += earlier;
  }
  return value;
}

// One team turns each bin's count into its first place, and lists the tiles.
OUTBOARD_DEVICE void lay_out_bins(const SortArguments& args, int* bins, ExpertTile* tiles) {
  int places_before = 0;
  int tiles_before = 0;
  for (int bin = team_lane(); bin - team_lane() <= args.choice.experts; bin += kTeamWidth) {
    const int count = bin <= args.choice.experts ? bins[bin] : 0;
    const int own_places = round_up(count, kPlaceMultiple);
    const int own_tiles = divide_up(count, args.tile_rows);
    const int end_place = places_before + sum_up_to_lane(own_places);
    const int end_tile = tiles_before + sum_up_to_lane(own_tiles);
    if (count > 0) bins[bin] = end_place - own_places;
    for (int i = 0; i < own_tiles; ++i) {
      tiles[end_tile - own_tiles + i] = {bin + kNoExpert,
                                         end_place - own_places + i * args.tile_rows,
                                         min(count - i * args.tile_rows, args.tile_rows)};
    }
    places_before = from_lane(end_place, kTeamWidth - 1);
    tiles_before = from_lane(end_tile, kTeamWidth - 1);
  }
  for (int i = tiles_before + team_lane(); i < args.sorted.tile_count; i += kTeamWidth)
    tiles[i] = {};
}

// A counting sort in one block. The first bin is for rows without an expert.
__global__ void __launch_bounds__(kSortThreads)
    sort_rows(OUTBOARD_ARGUMENTS SortArguments args, Context context) {
  const ExpertChoice& choice = args.choice;
  auto* bins = reinterpret_cast<int*>(dynamic_shared_memory());
  auto* places = reinterpret_cast<int*>(context.work + args.sorted.places_offset);
  auto* rows = reinterpret_cast<int*>(context.work + args.sorted.rows_offset);
  const int thread = static_cast<int>(threadIdx.x);
  release_next_kernel();
  for (int bin = thread; bin <= choice.experts; bin += kSortThreads) bins[bin] = 0;
  __syncthreads();
  await_inputs(context);

  // A thread's loads are in flight together.
  const auto for_each_row = [&](const auto& visit) {
    constexpr int kBatch = 4;
    for (int first = thread; first < choice.rows(); first += kBatch * kSortThreads) {
      int experts[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int row = min(first + i * kSortThreads, choice.rows() - 1);
        experts[i] = id_at(choice, split_row(choice.result, row));
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int row = first + i * kSortThreads;
        if (row < choice.rows()) visit(row, bins[bounded(choice, experts[i], context) - kNoExpert]);
      }
    }
  };
  for_each_row([](int /*row*/, int& count) { atomicAdd(&count, 1); });
  __syncthreads();
  if (team_index() == 0)
    lay_out_bins(args, bins,
                 reinterpret_cast<ExpertTile*>(context.work + args.sorted.tiles_offset));
  __syncthreads();
  for_each_row([&](int row, int& next_place) {
    const int place = atomicAdd(&next_place, 1);
    places[row] = place;
    rows[place] = row;
  });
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
  sorted.places_offset = launches.take_work(sizeof(int) * rows);
  sorted.rows_offset = launches.take_work(sizeof(int) * sorted.place_count);
  launches.add("experts_sort", sort_rows, {1, kSortThreads, bins * static_cast<int>(sizeof(int))},
               {choice, sorted, tile_rows});
  return sorted;
}

void add_mixture(Launches& launches, const Mixture& mixture) {
  launches.add("experts_mix", mix_rows,
               {int64_t{mixture.tokens} * divide_up(mixture.columns, kMixThreads), kMixThreads},
               mixture);
}

}  // namespace outboard::gpu
