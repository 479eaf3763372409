// The tensor-core product on Hopper. A block stays resident and works through its items. Two teams
// only start bulk copies into a ring of stages: of the activations, and of the weights even before
// the previous kernel has finished. The others never wait for each other, and so drift apart: one
// decodes weights while another has the tensor cores. For prompts they work as warpgroups.
#include "device/gpu/kernels/hopper.cuh"
#include "device/gpu/kernels/matmul_tiling.cuh"

namespace outboard::gpu {
namespace {

constexpr int kCopyingTeams = 2;

struct Barriers {
  Barrier filled[kHopperMaxStages];
  Barrier drained[kHopperMaxStages];
};
static_assert(sizeof(Barriers) == kHopperBarrierBytes);

// One thread's place in the ring.
template <int kTokens>
class Ring {
 public:
  static constexpr int kActivationBytes = kTokens * kTokenStepBytes;

  OUTBOARD_DEVICE explicit Ring(const TiledProduct& product) : product_(product) {}

  static OUTBOARD_DEVICE Barriers& barriers() {
    return *reinterpret_cast<Barriers*>(dynamic_shared_memory());
  }
  OUTBOARD_DEVICE std::byte* activations() const {
    return dynamic_shared_memory() + kHopperBarrierBytes + stage_ * product_.stage_bytes(kTokens);
  }
  OUTBOARD_DEVICE std::byte* weights(int team) const {
    return activations() + kActivationBytes + team * product_.slot_bytes;
  }

  OUTBOARD_DEVICE void put(std::byte* to, const std::byte* from, int bytes, Reuse reuse) {
    barriers().drained[stage_].wait(parity_ ^ 1);
    barriers().filled[stage_].arrive_with_copy(to, from, bytes, reuse);
    advance();
  }

  OUTBOARD_DEVICE void acquire() const { barriers().filled[stage_].wait(parity_); }
  OUTBOARD_DEVICE void release() {
    barriers().drained[stage_].arrive();
    advance();
  }

 private:
  OUTBOARD_DEVICE void advance() {
    if (++stage_ < product_.stages) return;
    stage_ = 0;
    parity_ ^= 1;
  }

  const TiledProduct& product_;
  int stage_ = 0;
  int parity_ = 0;
};

template <int kTokens, typename Visitor>
OUTBOARD_DEVICE void for_each_item(const TiledProduct& product, int team, const Context& context,
                                   const Visitor& visit) {
  for (int item = static_cast<int>(blockIdx.x); item < product.items;
       item += static_cast<int>(gridDim.x)) {
    const TeamWork work = team_work<kTokens>(product, item, team, context);
    if (work.tokens == 0) break;
    visit(work);
  }
}

template <int kParts, typename Format>
OUTBOARD_DEVICE void multiply_step_as_warpgroup(const StepWeights<Format>& weights,
                                                const std::byte* activations,
                                                float (&sums)[kParts][4]) {
  uint32_t operands[kMmasPerStep][4];
#pragma unroll
  for (int i = 0; i < kMmasPerStep; ++i) {
    weights.decode(i, operands[i]);
    pin(operands[i]);
  }
  pin(sums);
  warpgroup_fence();
  const uint64_t descriptor = matrix_descriptor(activations, 128, 8 * kTokenStepBytes);
#pragma unroll
  for (int i = 0; i < kMmasPerStep; ++i)
    warpgroup_mma(sums, operands[i], descriptor + i * (256 >> 4));
  warpgroup_commit();
  warpgroup_wait<0>();
  pin(sums);
}

template <int kTokens>
OUTBOARD_DEVICE void multiply(const TiledProduct& product, int team, const Context& context) {
  Ring<kTokens> ring(product);
  for_each_item<kTokens>(product, team, context, [&](const TeamWork& work) {
    float sums[kTokens / 8][4] = {};
    const Type type = product.segments[work.segment].type;
    visit_packed(type, [&]<typename Format>(Format) {
#pragma unroll 1
      for (int step = work.first_step; step < work.end_step; ++step) {
        ring.acquire();
        const StepWeights<Format> weights(type, ring.weights(team), step);
        if constexpr (kTokens >= kWarpgroupTokens) {
          multiply_step_as_warpgroup(weights, ring.activations(), sums);
        } else {
          multiply_step<kTokens>(weights, ring.activations(), sums);
        }
        ring.release();
      }
    });
    store_sums<kTokens>(product, work, sums, context);
  });
}

template <int kTokens>
__global__ void __launch_bounds__((hopper_max_teams(kTokens) + kCopyingTeams) * kTeamWidth, 1)
    hopper_product(OUTBOARD_ARGUMENTS TiledProduct product, Context context) {
  release_next_kernel();
  if (static_cast<int>(threadIdx.x) < product.stages) {
    Ring<kTokens>::barriers().filled[threadIdx.x].initialise(product.teams + 1);
    Ring<kTokens>::barriers().drained[threadIdx.x].initialise(product.teams * kTeamWidth);
  }
  __syncthreads();
  const int team = from_first_lane(team_index());
  const int lane = team_lane();
  Ring<kTokens> ring(product);
  if (team > product.teams) {
    if (lane >= product.teams) return;
    if (product.activations.sorted) await_inputs(context);
    for_each_item<kTokens>(product, lane, context, [&](const TeamWork& work) {
      const StripSource source(product, work);
      for (int step = work.first_step; step < work.end_step; ++step)
        ring.put(ring.weights(lane), source.at(step), source.half_bytes, Reuse::brief);
    });
    return;
  }
  await_inputs(context);
  if (team < product.teams) {
    multiply<kTokens>(product, team, context);
  } else if (lane == 0) {
    for_each_item<kTokens>(product, 0, context, [&](const TeamWork& work) {
      for (int step = work.first_step; step < work.end_step; ++step) {
        ring.put(ring.activations(), staged_step(product, work, step, context),
                 round_up(work.tokens, 8) * kTokenStepBytes, Reuse::lasting);
      }
    });
  }
}

}  // namespace

void add_hopper_product(Launches& launches, const TiledProduct& product, int block_tokens) {
  auto* kernel = hopper_product<16>;
  if (block_tokens == 32) kernel = hopper_product<32>;
  if (block_tokens == 64) kernel = hopper_product<64>;
  if (block_tokens == kMaxBlockTokens) kernel = hopper_product<kMaxBlockTokens>;
  // Over half of shared memory, so that no two blocks that start early share a multiprocessor.
  const Capabilities& device = launches.capabilities();
  launches.add("matmul_hopper", kernel,
               {std::min(product.items, device.multiprocessors),
                (product.teams + kCopyingTeams) * kTeamWidth,
                std::max(kHopperBarrierBytes + product.stages * product.stage_bytes(block_tokens),
                         device.half_shared_bytes() + 1024)},
               product);
}

}  // namespace outboard::gpu
