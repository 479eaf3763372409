// The tensor-core product for any GPU, and for small batches on all: a block for each item, whose
// threads fill a ring of stages together.
#include "device/gpu/kernels/matmul_tiling.cuh"
#include "device/gpu/kernels/tensor_core.cuh"

namespace outboard::gpu {
namespace {

constexpr int kThreads = kMmaTeams * kTeamWidth;

template <int kTokens>
__global__ void __launch_bounds__(kThreads, kTokens <= 32 ? 3 : 2)
    mma_product(OUTBOARD_ARGUMENTS TiledProduct product, Context context) {
  constexpr int kActivationBytes = kTokens * kTokenStepBytes;
  release_next_kernel();
  const TeamWork work = team_work(product, static_cast<int>(blockIdx.x), team_index());
  const StripSource source(product, work);
  const Type type = product.segments[work.segment].type;
  const int stage_bytes = product.stage_bytes(kTokens);
  std::byte* activations = dynamic_shared_memory();
  std::byte* weights = activations + kActivationBytes + team_index() * product.slot_bytes;

  const auto fetch_weights = [&](int step, int stage) {
    if (step >= work.end_step) return;
    const std::byte* from = source.at(step);
    for (int at = team_lane() * 16; at < source.half_bytes; at += kTeamWidth * 16) {
      copy_async(weights + stage * stage_bytes + at, from + at);
    }
  };
  const auto fetch_activations = [&](int step, int stage) {
    if (step < work.end_step) {
      const std::byte* from = staged_step<kTokens>(product, work, step, context);
#pragma unroll
      for (int first = 0; first < kActivationBytes; first += kThreads * 16) {
        const int at = first + static_cast<int>(threadIdx.x) * 16;
        if (at < kActivationBytes) copy_async(activations + stage * stage_bytes + at, from + at);
      }
    }
    commit_copies();
  };

  const int ahead = product.stages - 1;
  for (int stage = 0; stage < ahead; ++stage) fetch_weights(work.first_step + stage, stage);
  await_inputs(context);
  for (int stage = 0; stage < ahead; ++stage) fetch_activations(work.first_step + stage, stage);

  float sums[kTokens / 8][4] = {};
  for (int step = work.first_step, stage = 0, vacant = ahead; step < work.end_step; ++step) {
    // One barrier says both that this stage has arrived and that all are done with the last.
    wait_for_copies(ahead - 1);
    __syncthreads();
    fetch_weights(step + ahead, vacant);
    fetch_activations(step + ahead, vacant);

    uint32_t operands[kMmasPerStep][4];
    decode_step(type, weights + stage * stage_bytes, step, operands);
    const std::byte* matrices = activations + stage * stage_bytes + team_lane() * 16;
#pragma unroll
    for (int i = 0; i < kMmasPerStep; i += 2) {
#pragma unroll
      for (int part = 0; part < kTokens / 8; ++part) {
        const uint4 x = load_matrices(matrices + part * 8 * kTokenStepBytes + i * 256);
        mma(sums[part], operands[i], x.x, x.y);
        mma(sums[part], operands[i + 1], x.z, x.w);
      }
    }
    vacant = stage;
    stage = stage == ahead ? 0 : stage + 1;
  }
  store_sums<kTokens>(product, work, sums, context);
}

}  // namespace

void add_mma_product(Launches& launches, const TiledProduct& product, int block_tokens) {
  auto* kernel = mma_product<8>;
  if (block_tokens == 16) kernel = mma_product<16>;
  if (block_tokens == 32) kernel = mma_product<32>;
  if (block_tokens == 64) kernel = mma_product<64>;
  if (block_tokens == 128) kernel = mma_product<128>;
  launches.add("matmul_mma", kernel,
               {product.items, kThreads, product.stages * product.stage_bytes(block_tokens)},
               product);
}

}  // namespace outboard::gpu
