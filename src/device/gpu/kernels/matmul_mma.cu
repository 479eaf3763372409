// The tensor-core product for any GPU: a block for each item, whose threads fill a ring of stages
// together. A block has one type and one run of steps, so its teams take every mma together.
#include "device/gpu/kernels/matmul_tiling.cuh"

namespace outboard::gpu {
namespace {

constexpr int kThreads = kMmaTeams * kTeamWidth;
// Two stages of 128 tokens never fit in 64 KiB, so there that kernel is not compiled.
constexpr int kMaxTokens = kSmallSharedMemory ? 64 : 128;

// These have a loop of their own, in which decoding overlaps the products: a fifth quicker on an
// H100. The others share one that chooses at each step, and add little to the time to compile.
using OwnLoopFormats =
    std::conditional_t<kAmdLimits, FormatList<>, FormatList<Q4_K, Q6_K, Q8_0, Q5_K, Q4_0>>;
struct AnyFormat {};

OUTBOARD_DEVICE void decode_step(Type type, const std::byte* run, int step,
                                 uint32_t (&operands)[kMmasPerStep][4]) {
  visit_packed(type, [&]<typename Format>(Format) OUTBOARD_INLINED {
    const StepWeights<Format> weights(type, run, step);
#pragma unroll
    for (int i = 0; i < kMmasPerStep; ++i) weights.decode(i, operands[i]);
  });
}

template <typename Format>
OUTBOARD_DEVICE void fetch_weights(std::byte* to, const std::byte* run, int bytes) {
  if constexpr (std::is_same_v<Format, AnyFormat>) {
    copy_together<PackedTile<BrainHalfFormat>::kHalfBytes, kTeamWidth>(to, run, team_lane(), bytes);
  } else {
    copy_together<PackedTile<Format>::kHalfBytes, kTeamWidth>(to, run, team_lane());
  }
}

template <int kTokens, typename Format>
OUTBOARD_DEVICE void multiply(const TiledProduct& product, const TeamWork& work,
                              float (&sums)[kTokens / 8][4], const Context& context) {
  constexpr int kActivationBytes = kTokens * kTokenStepBytes;
  const StripSource source(product, work);
  const Type type = product.segments[work.segment].type;
  const int stage_bytes = product.stage_bytes(kTokens);
  std::byte* activations = dynamic_shared_memory();
  std::byte* weights = activations + kActivationBytes + team_index() * product.slot_bytes;
  const int ahead = product.stages - 1;
  // The first turns only fetch.
#pragma unroll 1
  for (int step = work.first_step - ahead, vacant = 0; step < work.end_step; ++step) {
    // One barrier says both that this step has arrived and that all are done with the last.
    if (step >= work.first_step) wait_for_copies(ahead - 1);
    __syncthreads();
    if (step + ahead < work.end_step) {
      fetch_weights<Format>(weights + vacant * stage_bytes, source.at(step + ahead),
                            source.half_bytes);
      copy_together<kActivationBytes, kThreads>(activations + vacant * stage_bytes,
                                                staged_step(product, work, step + ahead, context),
                                                static_cast<int>(threadIdx.x));
    }
    commit_copies();
    vacant = vacant == ahead ? 0 : vacant + 1;
    if (step < work.first_step) continue;
    if (ahead == 0) {
      wait_for_copies<0>();
      __syncthreads();
    }
    const std::byte* run = weights + vacant * stage_bytes;
    if constexpr (std::is_same_v<Format, AnyFormat>) {
      uint32_t operands[kMmasPerStep][4];
      decode_step(type, run, step, operands);
      mma(sums, operands, staged_matrices(activations + vacant * stage_bytes));
    } else {
      multiply_step<kTokens>(StepWeights<Format>(type, run, step),
                             activations + vacant * stage_bytes, sums);
    }
  }
}

template <int kTokens>
__global__ void OUTBOARD_BOUNDS(kThreads, kTokens <= 64 ? 2 : 1)
    mma_product(OUTBOARD_ARGUMENTS TiledProduct passed, Context context) {
  const TiledProduct& product = in_place(passed);
  begin_kernel(context);
  const TeamWork work =
      team_work<kTokens>(product, static_cast<int>(blockIdx.x), team_index(), context);
  if (work.tokens == 0) return;
  float sums[kTokens / 8][4] = {};
  const auto multiply_as = [&]<typename Format>(Format) OUTBOARD_INLINED {
    multiply<kTokens, Format>(product, work, sums, context);
  };
  if (!visit_format(OwnLoopFormats{}, product.segments[work.segment].type, multiply_as))
    multiply_as(AnyFormat{});
  store_sums<kTokens>(product, work, sums, context);
}

}  // namespace

int mma_max_tokens() { return kMaxTokens; }

void add_mma_product(Launches& launches, const TiledProduct& product, int block_tokens) {
  auto* kernel = mma_product<16>;
  if (block_tokens == 32) kernel = mma_product<32>;
  if (block_tokens == 64) kernel = mma_product<64>;
  if (block_tokens == 128) kernel = mma_product<kMaxTokens>;
  launches.add("matmul_mma", kernel,
               {product.items, kThreads, product.stages * product.stage_bytes(block_tokens)},
               product);
}

}  // namespace outboard::gpu
