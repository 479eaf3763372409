// A team multiplies a strip of 16 rows with some tokens, in steps of 128 columns.
#include <bit>
#include <span>

#include "device/gpu/kernels/half_range.cuh"
#include "device/gpu/kernels/low_rank_share.cuh"
#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/tensor_core.cuh"

namespace outboard::gpu {
namespace {

constexpr int kFewTokens = 8;
constexpr int kManyTokens = kSmallThreads / 8;

// A step's weights in f32. Lane 8t + g has rows g and g + 8, since shared memory is twice as fast
// where neighbours read the same activations.
class WideStep {
 public:
  OUTBOARD_DEVICE WideStep(const SmallShare& share, int step) {
    const int g = team_lane() % 8;
    const int t = team_lane() / 8;
    if (share.is_wide) {
#pragma unroll
      for (int i = 0; i < 4 * kLaneOctets; ++i)
        fours_[i % 2][i / 2] = share.weights<float4>(step, g, t, i % 2, i / 4, i / 2 % 2);
      return;
    }
#pragma unroll
    for (int i = 0; i < 2 * kLaneOctets; ++i) {
      const auto bits = share.weights<uint4>(step, g, t, i % 2, i / 2);
      fours_[i % 2][i / 2 * 2] = widened(bits.x, bits.y);
      fours_[i % 2][i / 2 * 2 + 1] = widened(bits.z, bits.w);
    }
  }

  OUTBOARD_DEVICE void multiply(const float4* activations, float (&sums)[2]) const {
#pragma unroll
    for (int i = 0; i < 2 * kLaneOctets; ++i) {
      const float4 x = activations[i / 2 * 8 + team_lane() / 8 * 2 + i % 2];
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        const float4& w = fours_[lower][i];
        sums[lower] += fmaf(w.w, x.w, fmaf(w.z, x.z, fmaf(w.y, x.y, w.x * x.x)));
      }
    }
  }

 private:
  static OUTBOARD_DEVICE float4 widened(uint32_t first, uint32_t second) {
    const float2 low = float_pair(first);
    const float2 high = float_pair(second);
    return {low.x, low.y, high.x, high.y};
  }

  float4 fours_[2][2 * kLaneOctets];
};

// In f32. The teams of a block share the steps of a long strip, or take a short one each.
template <int kTokens>
__global__ void OUTBOARD_BOUNDS(kSmallThreads, 2)
    multiply_few(OUTBOARD_ARGUMENTS SmallArguments passed, Context context) {
  __shared__ float4 of_teams[kSmallTeams][kTokens][kTeamWidth];
  const SmallArguments& args = in_place(passed);
  if (!args.holds_back_next) release_next_kernel();
  const SmallShare share(args, kTokens);
  share.prefetch();
  auto& own = of_teams[team_index()];
  await_inputs(context);
  if (args.holds_back_next) release_next_kernel();

  float sums[kTokens][2] = {};
#pragma unroll 1
  for (int step = team_index() % share.ways; step < share.steps(); step += share.ways) {
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      if (const float* from = share.activations(step, token, team_lane() / 8)) {
        copy_async(&own[token][team_lane()], from);
      } else {
        own[token][team_lane()] = {};
      }
    }
    commit_copies();
    const WideStep weights(share, step);
    wait_for_copies<0>();
    sync_team();
#pragma unroll
    for (int token = 0; token < kTokens; ++token) weights.multiply(own[token], sums[token]);
    sync_team();
  }
#pragma unroll
  for (int token = 0; token < kTokens; ++token) {
    const bool lower = team_lane() / 8 % 2 == 1;
    float sum = (lower ? sums[token][1] : sums[token][0]) +
                shuffle_xor(lower ? sums[token][0] : sums[token][1], 8);
    sum += shuffle_xor(sum, 16);
    own[token][team_lane()].x = sum;
  }
  __syncthreads();

  const int thread = static_cast<int>(threadIdx.x);
  const int row = thread % share.block_rows();
  if (share.first_row + row >= share.rows) return;
  for (int token = thread / share.block_rows(); token < share.tokens; token += 2 * share.ways) {
    float sum = 0;
    for (int way = 0; way < share.ways; ++way)
      sum += of_teams[row / kTileRows * share.ways + way][token][row % kTileRows].x;
    share.store_sum(token, share.first_row + row, sum);
  }
}

// A step of a block's activations in f16, each token scaled so that none overflows. Pair i of lane
// t lies at 8i + 2t, where the tensor cores look for it.
struct NarrowStep {
  alignas(16) uint32_t pairs[kManyTokens][kHalfColumns / 2 + 4];
  float scales[kManyTokens];

  /// Eight lanes have a token.
  OUTBOARD_DEVICE void put(const float4 (&fours)[kLaneOctets]) {
    uint32_t peak = 0;
#pragma unroll
    for (const float4& x : fours) {
      peak = max(max(peak, max(magnitude_bits(x.x), magnitude_bits(x.y))),
                 max(magnitude_bits(x.z), magnitude_bits(x.w)));
    }
    const auto [into, back] = half_range(reduce_lanes<8>(peak, Max{}));
    const unsigned token = threadIdx.x / 8;
    uint32_t* first = &pairs[token][team_lane() % 2 * 8 + team_lane() / 2 % 4];
#pragma unroll
    for (int octet = 0; octet < kLaneOctets; ++octet) {
      const float4& x = fours[octet];
      first[16 * octet] = f16_pair(x.x * into, x.y * into);
      first[16 * octet + 4] = f16_pair(x.z * into, x.w * into);
    }
    if (team_lane() % 8 == 0) scales[token] = back;
  }
};

// On tensor cores, for f16 weights. The teams take a strip each, and share the activations.
__global__ void OUTBOARD_BOUNDS(kSmallThreads, 2)
    multiply_many(OUTBOARD_ARGUMENTS SmallArguments passed, Context context) {
  constexpr int kParts = kManyTokens / 8;
  __shared__ NarrowStep staged[2];
  release_next_kernel();
  const SmallShare share(in_place(passed), kManyTokens);
  share.prefetch();
  const int g = team_lane() / 4;
  const int t = team_lane() % 4;
  await_inputs(context);

  float4 fetched[kLaneOctets];
  uint32_t operands[2 * kLaneOctets][4];
  const auto fetch_activations = [&](int step) {
#pragma unroll
    for (int octet = 0; octet < kLaneOctets; ++octet) {
      const float* from = share.activations(step, static_cast<int>(threadIdx.x / 8), octet);
      fetched[octet] = from != nullptr ? load<float4>(from) : float4{};
    }
  };
  const auto fetch_weights = [&](int step) {
#pragma unroll
    for (int i = 0; i < 2 * kLaneOctets; ++i) {
      const auto bits = share.weights<uint4>(step, g, t, i % 2, i / 2);
      const uint32_t words[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
      for (int j = 0; j < 4; ++j) operands[i / 2 * 2 + j / 2][j % 2 * 2 + i % 2] = words[j];
    }
  };
  fetch_activations(0);
  fetch_weights(0);
  float totals[kParts][4] = {};
#pragma unroll 1
  for (int step = 0; step < share.steps(); ++step) {
    NarrowStep& narrow = staged[step % 2];
    narrow.put(fetched);
    fetch_activations(step + 1);
    __syncthreads();
    float sums[kParts][4] = {};
    mma(sums, operands, [&](int part, int octet, int row) {
      return reinterpret_cast<const std::byte*>(&narrow.pairs[8 * part + row][4 * octet]);
    });
    fetch_weights(step + 1);
#pragma unroll
    for (int i = 0; i < 4 * kParts; ++i)
      totals[i / 4][i % 4] += sums[i / 4][i % 4] * narrow.scales[i / 4 * 8 + 2 * t + i % 2];
  }
#pragma unroll
  for (int i = 0; i < 4 * kParts; ++i) {
    const int token = i / 4 * 8 + 2 * t + i % 2;
    const int row = share.strip_row + g + i % 4 / 2 * 8;
    if (token < share.tokens && row < share.rows) share.store_sum(token, row, totals[i / 4][i % 4]);
  }
}

}  // namespace

void add_small_products(Launches& launches, const SmallProducts& small) {
  const auto products = std::span(small.products).first(small.count);
  // A block of the kernel for many tokens takes all steps in turn, so for long strips it needs
  // enough tokens to fill the device with blocks.
  const bool many = std::ranges::all_of(products, [&](const SmallProducts::Product& product) {
    const bool is_long = product.weights.columns() > 4 * kHalfColumns;
    return product.weights.type == Type::f16 && small.tokens > (is_long ? 64 : kFewTokens);
  });
  SmallArguments args{.tokens = small.tokens, .holds_back_next = small.holds_back_next};
  for (const auto& [weights, input, output, has_function, function] : products) {
    const auto rows = static_cast<int>(weights.shape[1]);
    const auto columns = static_cast<int>(weights.columns());
    const auto steps = static_cast<unsigned>(divide_up(columns, kHalfColumns));
    const int ways = many ? 1 : std::min(static_cast<int>(std::bit_ceil(steps)), int{kSmallTeams});
    args.jobs.at(args.count++) = {.matrix = weights.data,
                                  .input = input,
                                  .output = output,
                                  .pitches = pitches_of(weights),
                                  .rows = rows,
                                  .stored_rows = weights.packed ? round_up(rows, kTileRows) : rows,
                                  .columns = columns,
                                  .first_block = args.blocks,
                                  .ways = ways,
                                  .function = function,
                                  .has_function = has_function,
                                  .is_wide = weights.type == Type::f32};
    args.blocks += divide_up(rows, kSmallTeams / ways * kTileRows);
  }
  auto* kernel = small.tokens == 1 ? multiply_few<1> : multiply_few<kFewTokens>;
  const int runs = divide_up(small.tokens, many ? kManyTokens : kFewTokens);
  launches.add("low_rank", many ? multiply_many : kernel,
               {int64_t{args.blocks} * runs, kSmallThreads}, args);
}

}  // namespace outboard::gpu
