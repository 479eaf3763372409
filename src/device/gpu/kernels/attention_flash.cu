// Flash attention. The queries of all heads that share a KV head are rows of one matrix, so keys
// and values are read once for them all. A block takes some of those rows and a run of 64-cell
// tiles. With many rows (a prompt) each team takes 16 rows and whole tiles; with 16 or fewer
// (generation) all teams take the same rows, and a quarter of each tile. When too few blocks would
// result, the cells are split over several, and the last to finish merges their parts in order.
//
// Masks are arbitrary, so a block first scans its part of the mask, and skips the tiles that are
// wholly masked, as well as the mask of those that are wholly open.
#include "device/gpu/kernels/attention.h"
#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/scoring.cuh"
#include "device/gpu/kernels/tensor_core.cuh"

namespace outboard::gpu {
namespace {

constexpr int kTeams = 4;
constexpr int kThreads = kTeams * kTeamWidth;
constexpr int kTeamRows = 16;
constexpr int kTileCells = 64;
constexpr int kMaxBlockTiles = 256;

struct FlashArguments {
  Attention attention;
  int group;  // Query heads for each KV head.
  int rows;
  int row_blocks;
  int blocks;  // Any further ones only hold their place.
  int splits;
  int tiles_per_split;
  int stages;
  int prefetched_tiles;
  bool scans_mask;
  bool has_f16_mask_octets;
  uint64_t parts_offset;
};

// The start of shared memory; the stages follow.
struct alignas(128) Fixed {
  bool open[kMaxBlockTiles];    // Some cell is not masked.
  bool biased[kMaxBlockTiles];  // Some cell's mask is not zero.
  float2 statistics[kTeams * kTeamRows];
  bool last;
};

// Rows are padded by 16 bytes, so that the eight of a matrix fall in different banks.
constexpr int cell_pitch(int head_size) { return head_size * 2 + 16; }
constexpr int stage_bytes(int head_size) { return 2 * kTileCells * cell_pitch(head_size); }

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

// Which rows and cells a block has.
struct Share {
  int split;
  int unsplit;  // The block's number, with splits aside.
  int first_row;
  int rows;
  int kv_head;
  int batch;
  int first_cell;
  int tiles;
  int group;

  OUTBOARD_DEVICE Share(const FlashArguments& args, int block_rows) : group(args.group) {
    const Attention& attention = args.attention;
    split = static_cast<int>(blockIdx.x) % args.splits;
    unsplit = static_cast<int>(blockIdx.x) / args.splits;
    const RowIndex at =
        split_row({1, attention.k.shape[2], attention.q.shape[3], args.row_blocks}, unsplit);
    kv_head = at.i1;
    batch = at.i2;
    // Under a causal mask the last rows have most to do, so they start first.
    first_row = (args.row_blocks - 1 - at.i3) * block_rows;
    rows = min(block_rows, args.rows - first_row);
    first_cell = split * args.tiles_per_split * kTileCells;
    tiles = min(args.tiles_per_split,
                divide_up(static_cast<int>(attention.k.shape[1]) - first_cell, kTileCells));
  }

  // Token, head and batch of one of the block's rows; rows past the end repeat the last.
  OUTBOARD_DEVICE RowIndex query(int row) const {
    const int index = first_row + min(row, rows - 1);
    return {index / group, kv_head * group + index % group, batch};
  }
};

OUTBOARD_DEVICE void scan_mask(const FlashArguments& args, const Share& share, Fixed& fixed) {
  const Tensor& mask = args.attention.scoring.mask;
  const int octets = share.tiles * (kTileCells / 8);
  // The heads of a token mostly share their mask.
  const int step = mask.shape[2] == 1 ? share.group : 1;
  const int first = -(share.first_row % step);
  const int items = divide_up(share.rows - first, step) * octets;
#pragma unroll 2
  for (int item = static_cast<int>(threadIdx.x); item < items; item += kThreads) {
    const std::byte* row = repeated_row(mask, share.query(max(first + item / octets * step, 0)));
    const int cell = share.first_cell + item % octets * 8;
    bool open = false;
    bool biased = false;
    if (args.has_f16_mask_octets && cell < mask.columns()) {
      constexpr uint32_t kMaskedPair = 0xfc00fc00U;
      const auto bits = load<uint4>(row + cell * 2);
      open = bits.x != kMaskedPair || bits.y != kMaskedPair || bits.z != kMaskedPair ||
             bits.w != kMaskedPair;
      biased = (bits.x | bits.y | bits.z | bits.w) != 0;
    } else {
      for (int i = cell; i < cell + 8 && i < mask.columns(); ++i) {
        open = open || read(mask, row, i) != -kInfinity;
        biased = biased || read(mask, row, i) != 0;
      }
    }
    if (open) fixed.open[item % octets / (kTileCells / 8)] = true;
    if (biased) fixed.biased[item % octets / (kTileCells / 8)] = true;
  }
}

// One team's 16 rows: lane 4g + t has rows g and g + 8, as in tensor_core.cuh.
template <int kHead, int kCells>
class TeamRows {
 public:
  using Scores = float[kCells / 8][4];

  OUTBOARD_DEVICE TeamRows(const Attention& attention, RowIndex upper, RowIndex lower)
      : scorers_{{attention.scoring, upper, static_cast<int>(attention.q.shape[2])},
                 {attention.scoring, lower, static_cast<int>(attention.q.shape[2])}},
        query_rows_{row_at(attention.q, upper), row_at(attention.q, lower)} {}

  OUTBOARD_DEVICE void load_queries() {
#pragma unroll
    for (int i = 0; i < kHead / 4; ++i) {
      const auto pair =
          load<float2>(query_rows_[i % 2] + (i / 2 * 8 + team_lane() % 4 * 2) * sizeof(float));
      queries_[i / 4][i % 4] = f16_pair(pair.x, pair.y);
    }
  }

  OUTBOARD_DEVICE void load_masks(const FlashArguments& args, int first_cell, Scores& masks) const {
    const auto cells = static_cast<int>(args.attention.k.shape[1]);
#pragma unroll
    for (int i = 0; i < kCells / 4; ++i) {
      const int cell = first_cell + i / 2 * 8 + team_lane() % 4 * 2;
      const RowScorer& scorer = scorers_[i % 2];
      float2 pair = {-kInfinity, -kInfinity};
      if (args.has_f16_mask_octets) {
        if (cell < cells) pair = __half22float2(load<__half2>(scorer.mask_row() + cell * 2));
      } else {
        if (cell < cells) pair.x = scorer.mask(cell);
        if (cell + 1 < cells) pair.y = scorer.mask(cell + 1);
      }
      masks[i / 2][i % 2 * 2] = pair.x;
      masks[i / 2][i % 2 * 2 + 1] = pair.y;
    }
  }

  OUTBOARD_DEVICE void score(const std::byte* keys, const SoftmaxParameters& softmax,
                             Scores& scores) const {
    const int lane = team_lane();
#pragma unroll
    for (int i = 0; i < kHead / 16; i += 2) {
#pragma unroll
      for (int part = 0; part < kCells / 8; ++part) {
        const uint4 key = load_matrices(keys + (part * 8 + lane % 8) * cell_pitch(kHead) + i * 32 +
                                        lane / 8 * 16);
        mma(scores[part], queries_[i], key.x, key.y);
        mma(scores[part], queries_[i + 1], key.z, key.w);
      }
    }
    if (softmax.soft_cap == 0) {
      for_each(scores, [&](float& value, int, int) { value *= softmax.scale; });
    } else {
      for_each(scores, [&](float& value, int, int) { value = scale_score(softmax, value); });
    }
  }

  OUTBOARD_DEVICE void apply_masks(const Scores& masks, Scores& scores) const {
    for_each(scores, [&](float& value, int part, int i) {
      value = add_mask(value, scorers_[i / 2].slope(), masks[part][i]);
    });
  }

  OUTBOARD_DEVICE void accumulate(const std::byte* values, Scores& scores) {
    float peaks[2] = {peaks_[0], peaks_[1]};
    for_each(scores, [&](float value, int, int i) { peaks[i / 2] = fmaxf(peaks[i / 2], value); });
    float decays[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float peak = reduce_lanes<4>(peaks[row], Max{});
      decays[row] = relative_weight(peaks_[row], peak);
      totals_[row] *= decays[row];
      peaks_[row] = peak;
      peaks[row] = peak == -kInfinity ? 0 : peak;
    }
    for_each(scores, [&](float& value, int, int i) {
      value = __expf(value - peaks[i / 2]);
      totals_[i / 2] += value;
    });
    for_each(sums_, [&](float& sum, int, int i) { sum *= decays[i / 2]; });

    const int lane = team_lane();
#pragma unroll
    for (int part = 0; part < kCells / 8; part += 2) {
      const uint32_t weights[4] = {f16_pair(scores[part][0], scores[part][1]),
                                   f16_pair(scores[part][2], scores[part][3]),
                                   f16_pair(scores[part + 1][0], scores[part + 1][1]),
                                   f16_pair(scores[part + 1][2], scores[part + 1][3])};
#pragma unroll
      for (int i = 0; i < kHead / 8; i += 2) {
        const uint4 value = load_transposed_matrices(
            values + (part * 8 + lane % 16) * cell_pitch(kHead) + (i + lane / 16) * 16);
        mma(sums_[i], weights, value.x, value.y);
        mma(sums_[i + 1], weights, value.z, value.w);
      }
    }
  }

  /// Rows of `sums` are kHead + 8 floats apart.
  OUTBOARD_DEVICE void store_parts(float2* statistics, float* sums, int rows) const {
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int row = team_lane() / 4 + 8 * lower;
      const float total = reduce_lanes<4>(totals_[lower], Sum{});
      if (row >= rows) continue;
      if (team_lane() % 4 == 0) statistics[row] = {peaks_[lower], total};
#pragma unroll
      for (int i = 0; i < kHead / 8; ++i) {
        store(sums + row * (kHead + 8) + i * 8 + team_lane() % 4 * 2,
              float2{sums_[i][2 * lower], sums_[i][2 * lower + 1]});
      }
    }
  }

 private:
  template <int kParts, typename Visitor>
  static OUTBOARD_DEVICE void for_each(float (&matrix)[kParts][4], const Visitor& visit) {
#pragma unroll
    for (int i = 0; i < kParts * 4; ++i) visit(matrix[i / 4][i % 4], i / 4, i % 4);
  }

  RowScorer scorers_[2];
  const std::byte* query_rows_[2];
  uint32_t queries_[kHead / 16][4];
  float peaks_[2] = {-kInfinity, -kInfinity};
  float totals_[2] = {};
  float sums_[kHead / 8][4] = {};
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
  stamp(context, 5);  // TUNE
  if (!fixed.last) return;
  for (int item = static_cast<int>(threadIdx.x); item < share.rows * kQuads; item += kThreads) {
    constexpr int kBatch = 8;  // Loads in flight.
    Part part;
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

template <int kHead, int kBlockRows>
__global__ void __launch_bounds__(kThreads, 2)
    flash_attention(OUTBOARD_ARGUMENTS FlashArguments args, Context context) {
  constexpr bool kTeamsShareRows = kBlockRows == kTeamRows;
  constexpr int kCells = kTeamsShareRows ? kTileCells / kTeams : kTileCells;
  constexpr int kValuesOffset = kTileCells * cell_pitch(kHead);
  static_assert(kTeams * kTeamRows * (kHead + 8) * sizeof(float) <= stage_bytes(kHead));
  release_next_kernel();
  stamp(context, 0);  // TUNE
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
  const int team_cell = kTeamsShareRows ? team_index() * kCells : 0;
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
  for (int stage = 0; stage < args.stages; ++stage) fetch(stage);
  rows.load_queries();
  stamp(context, 3);  // TUNE

  for (int tile = next_open(0), stage = 0; tile < share.tiles; tile = next_open(tile + 1)) {
    const bool biased = fixed.biased[tile];
    float masks[kCells / 8][4];
    if (biased) rows.load_masks(args, share.first_cell + tile * kTileCells + team_cell, masks);
    wait_for_copies(args.stages - 1);
    __syncthreads();
    const std::byte* own_keys = stages + stage * stage_bytes(kHead) + team_cell * cell_pitch(kHead);
    float scores[kCells / 8][4] = {};
    rows.score(own_keys, attention.scoring.parameters, scores);
    if (biased) rows.apply_masks(masks, scores);
    rows.accumulate(own_keys + kValuesOffset, scores);
    __syncthreads();
    fetch(stage);
    stage = stage + 1 == args.stages ? 0 : stage + 1;
  }

  stamp(context, 4);  // TUNE
  auto* team_sums = reinterpret_cast<float*>(stages);
  rows.store_parts(fixed.statistics + team_index() * kTeamRows,
                   team_sums + team_index() * kTeamRows * (kHead + 8), share.rows - team_row);
  __syncthreads();
  merge_and_store<kHead, kBlockRows>(args, share, fixed, team_sums, context);
  stamp(context, 6);  // TUNE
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
  const auto wanted_splits = static_cast<int>(
      std::max<int64_t>(device.multiprocessors * tune("T_FA_BLOCKS", 1) / unsplit, 1));
  args.tiles_per_split = std::clamp(divide_up(tiles, wanted_splits),
                                    std::min(tiles, tune("T_FA_TILES", 1)), kMaxBlockTiles);
  args.splits = divide_up(tiles, args.tiles_per_split);
  const int affordable =
      (device.block_shared_bytes - static_cast<int>(sizeof(Fixed))) / stage_bytes(head_size);
  args.stages =
      std::min({args.tiles_per_split, generating ? tune("T_FA_STAGES", 3) : 2, affordable});
  args.prefetched_tiles = generating && device.dependent_launch ? tune("T_FA_PREFETCH", 2) : 0;
  // A scan costs a trip to memory, which fetching a few tiles too many does not.
  const Tensor& mask = attention.scoring.mask;
  args.scans_mask = mask && args.tiles_per_split > tune("T_FA_SCAN", 2);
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
