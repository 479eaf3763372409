// Chooses the kernel for a product and how to cut it up.
#include "device/gpu/kernels/matmul.h"

#include <bit>

#include "device/gpu/kernels/matmul_tiling.h"
#include "device/gpu/kernels/pack.h"

namespace outboard::gpu {
namespace {

constexpr int kMaxSplits = 16;
constexpr int kMinStepsPerSplit = 4;

int unsplit_items(const TiledProduct& product) {
  return divide_up(product.strips, product.teams) * product.token_blocks;
}

// Splits the columns until the items fill `slots` blocks. Partial sums go through memory.
void split(Launches& launches, TiledProduct& product, int block_tokens, int slots) {
  const int most = std::clamp(product.activations.steps / kMinStepsPerSplit, 1, kMaxSplits);
  const int tiles = unsplit_items(product) * product.teams;
  product.splits = tiles > kCounterCount ? 1 : std::clamp(slots / unsplit_items(product), 1, most);
  product.items = unsplit_items(product) * product.splits;
  if (product.splits == 1) return;
  product.partial_sums_offset =
      launches.take_work(sizeof(float) * tiles * product.splits * kTileRows * block_tokens);
}

void stage(Launches& launches, TiledProduct& product, const MatmulInput& input, int block_tokens) {
  product.activations = add_staging(launches, input, block_tokens);
  product.token_blocks = product.activations.padded_tokens / block_tokens;
}

void add_with_warpgroups(Launches& launches, TiledProduct product, const MatmulInput& input) {
  const Capabilities& device = launches.capabilities();
  stage(launches, product, input, kWarpgroupTokens);
  // Three warpgroups keep the tensor cores busier than two, unless the last wave is left thin.
  const auto cost = [&](int teams, int per_team) {
    product.teams = teams;
    return int64_t{divide_up(unsplit_items(product), device.multiprocessors)} * teams * per_team;
  };
  const int64_t with_two = cost(8, tune("T_WG_COST", 115));
  product.teams = cost(12, 100) < with_two ? 12 : 8;
  split(launches, product, kWarpgroupTokens, device.multiprocessors);
  product.stages = std::min(
      (device.block_shared_bytes - kWarpgroupBarrierBytes) / product.stage_bytes(kWarpgroupTokens),
      6);
  add_warpgroup_product(launches, product);
}

void add_with_mma(Launches& launches, TiledProduct product, const MatmulInput& input) {
  const Capabilities& device = launches.capabilities();
  product.teams = kMmaTeams;
  const auto tokens = static_cast<unsigned>(std::clamp<int64_t>(input.x.rows(), 8, 128));
  auto block_tokens = std::min(static_cast<int>(std::bit_ceil(tokens)), tune("T_MMA_TOKENS", 128));
  while (block_tokens > 8 && 2 * product.stage_bytes(block_tokens) > device.block_shared_bytes) {
    block_tokens /= 2;
  }
  stage(launches, product, input, block_tokens);
  // Two blocks on a multiprocessor cover each other's barriers.
  const int stage_bytes = product.stage_bytes(block_tokens);
  const bool two_fit = 2 * stage_bytes <= device.half_shared_bytes();
  const int budget = two_fit ? device.half_shared_bytes() : device.block_shared_bytes;
  product.stages = std::clamp(budget / stage_bytes, 1, tune("T_MMA_STAGES", 4));
  split(launches, product, block_tokens,
        device.multiprocessors * (two_fit ? tune("T_MMA_BLOCKS", 2) : 1));
  add_mma_product(launches, product, block_tokens);
}

}  // namespace

void add_matmul(Launches& launches, const Matmul& matmul) {
  TiledProduct product{matmul.segments};
  for (int i = 0; i < matmul.segment_count; ++i) {
    product.tile_bytes[i] = packed_tile_bytes(matmul.segments[i].type);
    product.half_bytes[i] = packed_half_bytes(matmul.segments[i].type);
    product.slot_bytes = std::max(product.slot_bytes, product.half_bytes[i]);
    product.strips += divide_up(matmul.segments[i].rows, kTileRows);
  }
  if (launches.capabilities().warpgroup_mma && matmul.input.x.rows() > kWarpgroupTokens / 2) {
    add_with_warpgroups(launches, product, matmul.input);
  } else {
    add_with_mma(launches, product, matmul.input);
  }
}

}  // namespace outboard::gpu
