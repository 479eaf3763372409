// Flash attention. The queries of all heads that share a KV head are rows of one matrix, so keys
// and values are read once for them all. A block takes some of those rows and a run of 64-cell
// tiles. With many rows (a prompt) each team takes 16 rows and whole tiles; with 16 or fewer
// (generation) all teams take the same rows, and a quarter of each tile. When too few blocks would
// result, the cells are split over several, and the last to finish merges their parts in order.
//
// Masks are arbitrary, so a block first scans its part of the mask, and skips the tiles that are
// wholly masked, as well as the mask of those that are wholly open.
#include "device/gpu/kernels/attention_flash_merge.cuh"
#include "device/gpu/kernels/attention_flash_rows.cuh"

namespace outboard::gpu {
namespace {

using namespace flash;

template <int kHead, int kBlockRows>
__global__ void OUTBOARD_BOUNDS(kThreads, 2)
    flash_attention(OUTBOARD_ARGUMENTS FlashArguments passed, Context context) {
  const FlashArguments& args = in_place(passed);
  constexpr bool kTeamsShareRows = kBlockRows == kTeamRows;
  constexpr int kTeamCells = kTeamsShareRows ? kTileCells / kTeams : kTileCells;
  constexpr int kCells = kSpareRegisters ? kTeamCells : std::min(kTeamCells, 32);  // At a time.
  constexpr int kValuesOffset = kTileCells * cell_pitch(kHead);
  static_assert(kTeams * kTeamRows * (kHead + 8) * sizeof(float) <= stage_bytes(kHead));
  release_next_kernel();
  if (static_cast<int>(blockIdx.x) >= args.blocks) return await_inputs(context);
  const Attention& attention = args.attention;
  Fixed& fixed = *reinterpret_cast<Fixed*>(dynamic_shared_memory());
  std::byte* stages = dynamic_shared_memory() + sizeof(Fixed);
  const int thread = static_cast<int>(threadIdx.x);
  const Share share(args, kBlockRows);
  const auto cells = static_cast<int>(attention.k.shape[1]);
  const std::byte* keys =
      shared_matrix(attention.k, attention.q, share.kv_head * share.group, share.batch);
  const std::byte* values =
      shared_matrix(attention.v, attention.q, share.kv_head * share.group, share.batch);
  const int team_row = kTeamsShareRows ? 0 : team_index() * kTeamRows;
  const int team_cell = kTeamsShareRows ? team_index() * kTeamCells : 0;
  TeamRows<kHead, kCells> rows(attention, share.query(team_row + team_lane() / 4),
                               share.query(team_row + team_lane() / 4 + 8));
  for (int tile = thread; tile < share.tiles; tile += kThreads) {
    fixed.open[tile] = !args.scans_mask;
    fixed.biased[tile] = (attention.scoring.mask && !args.scans_mask) ||
                         share.first_cell + (tile + 1) * kTileCells > cells;
  }
  for (int i = thread; i < min(args.prefetched_tiles, share.tiles) * kTileCells; i += kThreads) {
    const int cell = min(share.first_cell + i, cells - 1);
    prefetch_to_l2(keys + cell * attention.k.strides[1], kHead * 2);
    prefetch_to_l2(values + cell * attention.v.strides[1], kHead * 2);
  }
  __syncthreads();
  await_inputs(context);
  const auto queries = rows.load_queries();
  if (args.scans_mask) {
    scan_mask(args, share, fixed);
    __syncthreads();
  }

  const auto next_open = [&](int tile) {
    while (tile < share.tiles && !fixed.open[tile]) ++tile;
    return tile;
  };
  int fetched = next_open(0);
  const auto fetch = [&](int stage) {
    if (fetched < share.tiles) {
      constexpr int kPieces = kHead / 8;
#pragma unroll
      for (int first = 0; first < kTileCells; first += kThreads / kPieces) {
        const int row = first + thread / kPieces;
        const int cell = min(share.first_cell + fetched * kTileCells + row, cells - 1);
        const int piece = thread % kPieces * 16;
        std::byte* to = stages + stage * stage_bytes(kHead) + row * cell_pitch(kHead) + piece;
        copy_async(to, keys + cell * attention.k.strides[1] + piece);
        copy_async(to + kValuesOffset, values + cell * attention.v.strides[1] + piece);
      }
      fetched = next_open(fetched + 1);
    }
    commit_copies();
  };
  float masks[kCells / 8][4];
  const auto load_masks = [&](int tile, int cell) {
    rows.load_masks(args, share.first_cell + tile * kTileCells + cell, masks);
  };
  const auto load_masks_ahead = [&](int tile) {
    if (kSpareRegisters && tile < share.tiles && fixed.biased[tile]) load_masks(tile, team_cell);
  };
  int tile = fetched;
#pragma unroll 1
  for (int stage = 0; stage < args.stages; ++stage) fetch(stage);
  load_masks_ahead(tile);
  rows.set_queries(queries);

  for (int stage = 0; tile < share.tiles;) {
    wait_for_copies(args.stages - 1);
    __syncthreads();
#pragma unroll 1
    for (int done = 0; done < kTeamCells; done += kCells) {
      const int cell = team_cell + done;
      const std::byte* own_keys = stages + stage * stage_bytes(kHead) + cell * cell_pitch(kHead);
      float scores[kCells / 8][4] = {};
      rows.score(own_keys, attention.scoring.parameters, scores);
      if (fixed.biased[tile]) {
        if constexpr (!kSpareRegisters) load_masks(tile, cell);
        rows.apply_masks(masks, scores);
      }
      rows.accumulate(own_keys + kValuesOffset, scores);
    }
    __syncthreads();
    fetch(stage);
    stage = stage + 1 == args.stages ? 0 : stage + 1;
    tile = next_open(tile + 1);
    load_masks_ahead(tile);
  }

  auto* team_sums = reinterpret_cast<float*>(stages);
  rows.store_parts(fixed.statistics + team_index() * kTeamRows,
                   team_sums + team_index() * kTeamRows * (kHead + 8), share.rows - team_row);
  __syncthreads();
  merge_and_store<kHead, kBlockRows>(args, share, fixed, team_sums, context);
}

template <int kHead>
auto* flash_kernel(int block_rows) {
  return block_rows == kTeamRows ? flash_attention<kHead, kTeamRows>
                                 : flash_attention<kHead, kTeams * kTeamRows>;
}

int block_rows_of(const Attention& attention) {
  const int64_t rows = attention.q.shape[1] * (attention.q.shape[2] / attention.k.shape[2]);
  return rows <= kTeamRows ? kTeamRows : kTeams * kTeamRows;
}

int64_t unsplit_blocks(const Attention& attention) {
  const int64_t rows = attention.q.shape[1] * (attention.q.shape[2] / attention.k.shape[2]);
  return divide_up(rows, block_rows_of(attention)) * attention.k.shape[2] * attention.q.shape[3];
}

}  // namespace

bool suits_flash_attention(const Attention& attention) {
  const int64_t head_size = attention.q.columns();
  const auto is_cache = [&](const Tensor& cache) {
    return cache.type == Type::f16 && cache.columns() == head_size && cache.has_aligned_rows(16);
  };
  const bool must_split = attention.k.shape[1] > kMaxBlockTiles * kTileCells;
  return (head_size == 64 || head_size == 128) && is_cache(attention.k) && is_cache(attention.v) &&
         attention.q.type == Type::f32 && attention.q.has_aligned_rows(8) &&
         attention.output.has_aligned_rows(16) &&
         (!must_split || unsplit_blocks(attention) <= kCounterCount);
}

void add_flash_attention(Launches& launches, const Attention& attention) {
  const Capabilities& device = launches.capabilities();
  const auto head_size = static_cast<int>(attention.q.columns());
  const int block_rows = block_rows_of(attention);
  const bool generating = block_rows == kTeamRows;
  const int64_t unsplit = unsplit_blocks(attention);
  const auto tiles = static_cast<int>(divide_up(attention.k.shape[1], kTileCells));

  FlashArguments args{attention};
  args.group = static_cast<int>(attention.q.shape[2] / attention.k.shape[2]);
  args.rows = static_cast<int>(attention.q.shape[1]) * args.group;
  args.row_blocks = divide_up(args.rows, block_rows);
  const auto wanted_splits =
      static_cast<int>(std::max<int64_t>(device.multiprocessors / unsplit, 1));
  args.tiles_per_split = std::min(divide_up(tiles, wanted_splits), kMaxBlockTiles);
  args.splits = divide_up(tiles, args.tiles_per_split);
  const int affordable =
      (device.block_shared_bytes - static_cast<int>(sizeof(Fixed))) / stage_bytes(head_size);
  args.stages = std::min({args.tiles_per_split, generating ? 3 : 2, affordable});
  args.prefetched_tiles = generating && device.dependent_launch ? 2 : 0;
  // A scan costs a trip to memory, which fetching a few tiles too many does not.
  const Tensor& mask = attention.scoring.mask;
  args.scans_mask = mask && args.tiles_per_split > 2;
  args.has_f16_mask_octets =
      mask && mask.type == Type::f16 && mask.columns() % 8 == 0 && mask.has_aligned_rows(16);
  if (args.splits > 1) {
    args.parts_offset =
        launches.take_work(unsplit * block_rows * args.splits * (head_size + 4) * sizeof(float));
  }
  args.blocks = static_cast<int>(std::min<int64_t>(unsplit * args.splits, INT32_MAX));
  const Geometry geometry{unsplit * args.splits, kThreads,
                          static_cast<int>(sizeof(Fixed)) + args.stages * stage_bytes(head_size)};
  launches.add("attention",
               head_size == 64 ? flash_kernel<64>(block_rows) : flash_kernel<128>(block_rows),
               generating ? in_half_of_each(device, geometry) : geometry, args);
}

}  // namespace outboard::gpu
