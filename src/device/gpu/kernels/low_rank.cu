// A team multiplies a strip of 16 rows with a few tokens, in steps of 128 columns. The teams of a
// block share the steps of a long strip, or take a short one each.
#include <bit>

#include "device/gpu/kernels/gate.cuh"
#include "device/gpu/kernels/low_rank.h"
#include "device/gpu/kernels/packed_tile.cuh"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {
namespace {

constexpr int kSmallTeams = 8;
constexpr int kSmallThreads = kSmallTeams * kTeamWidth;
constexpr int kSmallTokens = 8;
constexpr int kLaneOctets = kGroupColumns / 8;

struct SmallArguments {
  SmallProducts small;
  std::array<int, SmallProducts::kMaxCount> first_blocks;
  std::array<int, SmallProducts::kMaxCount> ways;  // Teams that share a strip.
  int blocks;                                      // For each kSmallTokens tokens.
  int team_floats;                                 // Of shared memory.
};

// Where lane 4g + t has its octet of columns, within a step.
OUTBOARD_DEVICE int octet_column(bool packed, int octet, int t) {
  return packed ? kGroupColumns * t + 8 * octet : kGroupColumns * octet + 8 * t;
}

// A lane's weights for one step: of rows g and g + 8, four columns at a time.
class SmallStep {
 public:
  OUTBOARD_DEVICE SmallStep(const Tensor& weights, const std::byte* strip, int rows, int step) {
    if (weights.type == Type::f32) {
      for_each_octet(weights, strip, rows, step, [&](const std::byte* from, float4* to) {
        to[0] = from != nullptr ? load<float4>(from) : float4{};
        to[1] = from != nullptr ? load<float4>(from + sizeof(float4)) : float4{};
      });
      return;
    }
    for_each_octet(weights, strip, rows, step, [&](const std::byte* from, float4* to) {
      const auto bits = from != nullptr ? load<uint4>(from) : uint4{};
      to[0] = widened(bits.x, bits.y);
      to[1] = widened(bits.z, bits.w);
    });
  }

  OUTBOARD_DEVICE void multiply(const float* activations, float (&sums)[2]) const {
#pragma unroll
    for (int i = 0; i < 2 * kLaneOctets; ++i) {
      const auto x =
          load<float4>(activations + octet_column(false, i / 2, team_lane() % 4) + i % 2 * 4);
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        const float4& w = fours_[lower][i];
        sums[lower] = fmaf(w.w, x.w, fmaf(w.z, x.z, fmaf(w.y, x.y, fmaf(w.x, x.x, sums[lower]))));
      }
    }
  }

 private:
  static OUTBOARD_DEVICE float4 widened(uint32_t first, uint32_t second) {
    const float2 low = __half22float2(reinterpret_bits<__half2>(first));
    const float2 high = __half22float2(reinterpret_bits<__half2>(second));
    return {low.x, low.y, high.x, high.y};
  }

  // An octet outside the matrix has no address.
  template <typename Visitor>
  OUTBOARD_DEVICE void for_each_octet(const Tensor& weights, const std::byte* strip, int rows,
                                      int step, const Visitor& visit) {
    using Tile = PackedTile<HalfFormat>;
    const auto columns = static_cast<int>(weights.columns());
    const int element_bytes = weights.type == Type::f32 ? 4 : 2;
#pragma unroll
    for (int i = 0; i < 2 * kLaneOctets; ++i) {
      const int lower = i / kLaneOctets;
      const int octet = i % kLaneOctets;
      const int row = team_lane() / 4 + 8 * lower;
      const int column = step * kHalfColumns + octet_column(false, octet, team_lane() % 4);
      const int offset =
          weights.packed ? step * Tile::kHalfBytes + Tile::low_word(lower, team_lane(), 4 * octet)
                         : (row * columns + column) * element_bytes;
      const bool present = weights.packed || (row < rows && column < columns);
      visit(present ? strip + offset : nullptr, &fours_[lower][2 * octet]);
    }
  }

  float4 fours_[2][2 * kLaneOctets];
};

// Lays out a step of each token as for weights that are not packed, whose lanes' reads never
// conflict.
OUTBOARD_DEVICE void fetch_small_step(const SmallProducts::Product& product, int first_token,
                                      int tokens, int step, float* activations) {
  const int lane = team_lane();
  const int64_t columns = product.weights.columns();
  const int column = step * kHalfColumns +
                     octet_column(product.weights.packed, lane / 8, lane / 2 % 4) + lane % 2 * 4;
#pragma unroll
  for (int token = 0; token < kSmallTokens; ++token) {
    if (token >= tokens) break;
    float* to = activations + token * kHalfColumns + 4 * lane;
    if (column < columns) {
      copy_async(to, product.input + (first_token + token) * columns + column);
    } else {
      store(to, float4{});
    }
  }
  commit_copies();
}

__global__ void OUTBOARD_BOUNDS(kSmallThreads, 2)
    multiply_small(OUTBOARD_ARGUMENTS SmallArguments passed, Context context) {
  release_next_kernel();
  const SmallArguments& args = in_place(passed);
  const int block = static_cast<int>(blockIdx.x) % args.blocks;
  const int first_token = static_cast<int>(blockIdx.x) / args.blocks * kSmallTokens;
  const int tokens = min(args.small.tokens - first_token, kSmallTokens);
  int index = args.small.count - 1;
  while (block < args.first_blocks[index]) --index;
  const SmallProducts::Product& product = args.small.products[index];
  const Tensor& weights = product.weights;
  const auto rows = static_cast<int>(weights.shape[1]);
  const auto columns = static_cast<int>(weights.columns());
  const int ways = args.ways[index];
  const int block_rows = kSmallTeams / ways * kTileRows;
  const int first_row = (block - args.first_blocks[index]) * block_rows;
  const int strip_row = first_row + team_index() / ways * kTileRows;
  const int strip_rows = weights.packed ? kTileRows : min(rows - strip_row, kTileRows);
  const int row_bytes = weights.packed ? round_up(columns, kTileColumns) * 2
                                       : columns * (weights.type == Type::f32 ? 4 : 2);
  const std::byte* strip = weights.data + int64_t{strip_row} * row_bytes;
  const int steps = strip_row < rows ? divide_up(columns, kHalfColumns) : 0;
  const int way = team_index() % ways;
  if (first_token == 0 && steps > 0 && way == 0 && team_lane() == 0)
    prefetch_to_l2(strip, strip_rows * row_bytes);
  auto* shared = reinterpret_cast<float*>(dynamic_shared_memory());
  float* own = shared + team_index() * args.team_floats;
  await_inputs(context);

  float sums[kSmallTokens][2] = {};
#pragma unroll 1
  for (int step = way; step < steps; step += ways) {
    fetch_small_step(product, first_token, tokens, step, own);
    const SmallStep step_weights(weights, strip, strip_rows, step);
    wait_for_copies<0>();
    sync_team();
#pragma unroll
    for (int token = 0; token < kSmallTokens; ++token) {
      if (token >= tokens) break;
      step_weights.multiply(own + token * kHalfColumns, sums[token]);
    }
    sync_team();
  }
#pragma unroll
  for (int token = 0; token < kSmallTokens; ++token) {
    if (token >= tokens) break;
    const float upper = reduce_lanes<4>(sums[token][0], Sum{});
    const float lower = reduce_lanes<4>(sums[token][1], Sum{});
    if (team_lane() % 4 < 2)
      own[token * kTileRows + team_lane() / 4 + team_lane() % 2 * 8] =
          team_lane() % 2 == 0 ? upper : lower;
  }
  __syncthreads();

  const int row = static_cast<int>(threadIdx.x) % block_rows;
  if (first_row + row >= rows) return;
  const float* parts = shared + row / kTileRows * ways * args.team_floats + row % kTileRows;
  for (int token = static_cast<int>(threadIdx.x) / block_rows; token < tokens; token += 2 * ways) {
    float sum = 0;
    for (int part = 0; part < ways; ++part)
      sum += parts[part * args.team_floats + token * kTileRows];
    product.output[int64_t{first_token + token} * rows + first_row + row] =
        product.has_function ? other_gate(product.function, sum) : sum;
  }
}

}  // namespace

void add_small_products(Launches& launches, const SmallProducts& small) {
  SmallArguments args{.small = small,
                      .team_floats = std::min(small.tokens, int{kSmallTokens}) * kHalfColumns};
  for (int i = 0; i < small.count; ++i) {
    const Shape& shape = small.products.at(i).weights.shape;
    const auto steps = static_cast<unsigned>(divide_up(shape[0], kHalfColumns));
    const int ways = std::min(static_cast<int>(std::bit_ceil(steps)), int{kSmallTeams});
    args.ways.at(i) = ways;
    args.first_blocks.at(i) = args.blocks;
    args.blocks += static_cast<int>(divide_up(shape[1], kSmallTeams / ways * kTileRows));
  }
  launches.add("low_rank", multiply_small,
               {int64_t{args.blocks} * divide_up(small.tokens, kSmallTokens), kSmallThreads,
                kSmallTeams * args.team_floats * static_cast<int>(sizeof(float))},
               args);
}

}  // namespace outboard::gpu
