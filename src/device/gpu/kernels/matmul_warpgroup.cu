// The product for prompts on Hopper. A block stays resident and works through its items. One team
// only starts copies into a ring of stages; the others form warpgroups, which drift apart so that
// one decodes weights while another has the tensor cores.
#include "device/gpu/kernels/hopper.cuh"
#include "device/gpu/kernels/matmul_tiling.cuh"

namespace outboard::gpu {
namespace {

constexpr int kMaxTeams = 3 * kWarpgroupTeams;
constexpr int kActivationBytes = kWarpgroupTokens * kTokenStepBytes;

struct Barriers {
  Barrier filled[kMaxStages];
  Barrier drained[kMaxStages];
};
static_assert(sizeof(Barriers) <= kWarpgroupBarrierBytes);

struct RingPosition {
  int stage = 0;
  int parity = 0;

  OUTBOARD_DEVICE void advance(int stages) {
    if (++stage < stages) return;
    stage = 0;
    parity ^= 1;
  }
};

// A lane for each team's weights, and one more for the activations.
OUTBOARD_DEVICE void produce(const TiledProduct& product, Barriers& barriers, std::byte* ring,
                             const Context& context) {
  const int lane = team_lane();
  if (lane > product.teams) return;
  const bool activations = lane == product.teams;
  std::byte* slot = activations ? ring : ring + kActivationBytes + lane * product.slot_bytes;
  RingPosition position;
  for (int item = static_cast<int>(blockIdx.x); item < product.items;
       item += static_cast<int>(gridDim.x)) {
    const TeamWork work = team_work(product, item, lane);
    const StripSource source(product, work);
    for (int step = work.first_step; step < work.end_step; ++step) {
      barriers.drained[position.stage].wait(position.parity ^ 1);
      barriers.filled[position.stage].arrive_with_copy(
          slot + position.stage * product.stage_bytes(kWarpgroupTokens),
          activations ? staged_step<kWarpgroupTokens>(product, work, step, context)
                      : source.at(step),
          activations ? kActivationBytes : source.half_bytes);
      position.advance(product.stages);
    }
  }
}

OUTBOARD_DEVICE void consume(const TiledProduct& product, Barriers& barriers, std::byte* ring,
                             const Context& context) {
  const int team = from_first_lane(team_index());
  RingPosition position;
  for (int item = static_cast<int>(blockIdx.x); item < product.items;
       item += static_cast<int>(gridDim.x)) {
    const TeamWork work = team_work(product, item, team);
    const Type type = product.segments[work.segment].type;
    float sums[kWarpgroupTokens / 8][4] = {};
    for (int step = work.first_step; step < work.end_step; ++step) {
      const std::byte* stage = ring + position.stage * product.stage_bytes(kWarpgroupTokens);
      barriers.filled[position.stage].wait(position.parity);
      uint32_t operands[kMmasPerStep][4];
      decode_step(type, stage + kActivationBytes + team * product.slot_bytes, step, operands);
      pin(sums);
      warpgroup_fence();
      const uint64_t descriptor = matrix_descriptor(stage, 128, 8 * kTokenStepBytes);
#pragma unroll
      for (int i = 0; i < kMmasPerStep; ++i)
        warpgroup_mma(sums, operands[i], descriptor + i * (256 >> 4));
      warpgroup_commit();
      warpgroup_wait<0>();
      pin(sums);
      if (team_lane() == 0) barriers.drained[position.stage].arrive();
      position.advance(product.stages);
    }
    store_sums<kWarpgroupTokens>(product, work, sums, context);
  }
}

__global__ void __launch_bounds__((kMaxTeams + 1) * kTeamWidth, 1)
    warpgroup_product(OUTBOARD_ARGUMENTS TiledProduct product, Context context) {
  release_next_kernel();
  Barriers& barriers = *reinterpret_cast<Barriers*>(dynamic_shared_memory());
  std::byte* ring = dynamic_shared_memory() + kWarpgroupBarrierBytes;
  if (static_cast<int>(threadIdx.x) < product.stages) {
    barriers.filled[threadIdx.x].initialise(product.teams + 1);
    barriers.drained[threadIdx.x].initialise(product.teams);
  }
  __syncthreads();
  await_inputs(context);
  if (from_first_lane(team_index()) == product.teams) {
    produce(product, barriers, ring, context);
  } else {
    consume(product, barriers, ring, context);
  }
}

}  // namespace

void add_warpgroup_product(Launches& launches, const TiledProduct& product) {
  launches.add("matmul_warpgroup", warpgroup_product,
               {std::min(product.items, launches.capabilities().multiprocessors),
                (product.teams + 1) * kTeamWidth,
                kWarpgroupBarrierBytes + product.stages * product.stage_bytes(kWarpgroupTokens)},
               product);
}

}  // namespace outboard::gpu
