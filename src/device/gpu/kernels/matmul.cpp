// Chooses the kernel for a product and how to cut it up.
#include "device/gpu/kernels/matmul.h"

#include <bit>

#include "device/gpu/kernels/matmul_tiling.h"
#include "device/gpu/kernels/pack.h"

namespace outboard::gpu {
namespace {

constexpr int kMaxSplits = 16;
constexpr int kMinStepsPerSplit = 4;

// Numbers the strips so that every aligned run of `alike` lies in one segment. Returns their count.
int number_strips(TiledProduct& product, int segment_count, int alike) {
  int strips = 0;
  product.first_strips.fill(INT32_MAX);
  for (int i = 0; i < segment_count; ++i) {
    product.first_strips.at(i) = strips;
    strips += round_up(divide_up(product.segments.at(i).rows, kTileRows), alike);
  }
  return strips;
}

struct Cut {
  int teams;
  int splits;
};

// The product's size, and what follows from cutting it.
struct Extent {
  int strips;
  int token_blocks;
  int steps;
  bool sorted;

  int64_t unsplit_items(int teams) const {
    return int64_t{divide_up(strips, teams)} * token_blocks;
  }
  int max_splits(int teams) const {
    return sorted || unsplit_items(teams) * teams > kCounterCount
               ? 1
               : std::clamp(steps / kMinStepsPerSplit, 1, kMaxSplits);
  }
};

// Clock cycles on an H100, roughly, leaving out the time to read the weights, which no cut changes.
int64_t hopper_cycles(const Extent& extent, Cut cut, int block_tokens, int multiprocessors) {
  const bool warpgroups = block_tokens >= kWarpgroupTokens;
  const int team_step = (warpgroups ? 12 : 60) + block_tokens;
  const int least_step = (warpgroups ? 560 : 600) + 5 * block_tokens;
  const int gathering = cut.splits == 1 ? 0 : 5000 + 20 * block_tokens * cut.splits;
  const int64_t waves = divide_up(extent.unsplit_items(cut.teams) * cut.splits, multiprocessors);
  return waves * (int64_t{divide_up(extent.steps, cut.splits)} *
                      std::max(cut.teams * team_step, least_step) +
                  gathering + 1000);
}

int hopper_stages(const TiledProduct& product, int block_tokens, const Capabilities& device) {
  constexpr int kRoomForStaging = 2048;  // So that the product can start beside it.
  const int room = device.block_shared_bytes - kHopperBarrierBytes - kRoomForStaging;
  return std::min(room / product.stage_bytes(block_tokens), kHopperMaxStages);
}

Cut choose_hopper_cut(TiledProduct product, const Extent& extent, int block_tokens, int alike,
                      const Capabilities& device) {
  Cut best{alike, 1};
  const auto cycles = [&](Cut cut) {
    return hopper_cycles(extent, cut, block_tokens, device.multiprocessors);
  };
  for (product.teams = alike; product.teams <= hopper_max_teams(block_tokens);
       product.teams += alike) {
    if (hopper_stages(product, block_tokens, device) < 3) break;
    for (int splits = 1; splits <= extent.max_splits(product.teams); ++splits) {
      if (cycles({product.teams, splits}) < cycles(best)) best = {product.teams, splits};
    }
  }
  return best;
}

void apply_cut(Launches& launches, TiledProduct& product, const Extent& extent, Cut cut,
               int block_tokens) {
  product.teams = cut.teams;
  product.splits = cut.splits;
  product.strip_blocks = divide_up(extent.strips, cut.teams);
  product.token_blocks = extent.token_blocks;
  product.items = static_cast<int>(extent.unsplit_items(cut.teams) * cut.splits);
  if (cut.splits == 1) return;
  product.partial_sums_offset =
      launches.take_work(sizeof(float) * product.items * cut.teams * kTileRows * block_tokens);
}

Extent stage(Launches& launches, TiledProduct& product, const Matmul& matmul, int block_tokens,
             int alike) {
  const StagedActivations& staged = product.activations =
      add_staging(launches, matmul, block_tokens);
  return {number_strips(product, matmul.segment_count, alike),
          staged.sorted ? staged.sorted.tile_count : staged.padded_tokens / block_tokens,
          staged.steps, static_cast<bool>(staged.sorted)};
}

void add_for_hopper(Launches& launches, TiledProduct product, const Matmul& matmul,
                    int block_tokens) {
  const Capabilities& device = launches.capabilities();
  const int alike = block_tokens >= kWarpgroupTokens ? kWarpgroupTeams : 1;
  const Extent extent = stage(launches, product, matmul, block_tokens, alike);
  apply_cut(launches, product, extent,
            choose_hopper_cut(product, extent, block_tokens, alike, device), block_tokens);
  product.stages = hopper_stages(product, block_tokens, device);
  add_hopper_product(launches, product, block_tokens);
}

void add_for_any_gpu(Launches& launches, TiledProduct product, const Matmul& matmul,
                     int block_tokens) {
  const Capabilities& device = launches.capabilities();
  product.teams = kMmaTeams;
  block_tokens = std::min(block_tokens, mma_max_tokens());
  // Two stages overlap copying with arithmetic. Only f16 in 64 KiB must do with one.
  while (block_tokens > 16 && 2 * product.stage_bytes(block_tokens) > device.block_shared_bytes)
    block_tokens /= 2;
  const Extent extent = stage(launches, product, matmul, block_tokens, kMmaTeams);
  // Two blocks on a multiprocessor cover each other's barriers.
  const int stage_bytes = product.stage_bytes(block_tokens);
  const bool two_fit = 2 * stage_bytes <= device.half_shared_bytes();
  product.stages = std::clamp(
      (two_fit ? device.half_shared_bytes() : device.block_shared_bytes) / stage_bytes, 1, 4);
  const int64_t slots = int64_t{device.multiprocessors} * (two_fit ? 2 : 1);
  const auto splits =
      std::clamp<int64_t>(slots / extent.unsplit_items(kMmaTeams), 1, extent.max_splits(kMmaTeams));
  apply_cut(launches, product, extent, {kMmaTeams, static_cast<int>(splits)}, block_tokens);
  add_mma_product(launches, product, block_tokens);
}

// Experts chosen by ids get uneven shares, and one that overflows its block is read twice.
int64_t tokens_per_matrix(const Matmul& matmul) {
  const ExpertChoice& choice = matmul.choice;
  if (!choice) return matmul.input.x.rows();
  return int64_t{choice.rows()} * (choice.ids ? 2 : 1) / choice.experts;
}

}  // namespace

void add_matmul(Launches& launches, const Matmul& matmul) {
  TiledProduct product{matmul.segments};
  for (int i = 0; i < matmul.segment_count; ++i) {
    product.tile_bytes.at(i) = packed_tile_bytes(matmul.segments.at(i).type);
    product.half_bytes.at(i) = packed_half_bytes(matmul.segments.at(i).type);
    product.slot_bytes = std::max(product.slot_bytes, product.half_bytes.at(i));
  }
  const auto tokens =
      static_cast<unsigned>(std::clamp<int64_t>(tokens_per_matrix(matmul), 16, kMaxBlockTokens));
  const auto block_tokens = static_cast<int>(std::bit_ceil(tokens));
  if (launches.capabilities().warpgroup_mma) {
    add_for_hopper(launches, product, matmul, block_tokens);
  } else {
    add_for_any_gpu(launches, product, matmul, block_tokens);
  }
}

}  // namespace outboard::gpu
