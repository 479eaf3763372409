// A block orders a token's experts, with a thread for each. If the router's product is part of the
// step, several blocks share it, and the last of them to finish goes on.
#include <bit>

#include "device/gpu/kernels/experts.h"
#include "device/gpu/kernels/gate.cuh"
#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/routing.h"

namespace outboard::gpu {
namespace {

constexpr int kLeastRouterThreads = 512;
constexpr int kMaxTeams = Routing::kMaxExperts / kTeamWidth;
static_assert(kMaxUsedExperts == kTeamWidth);

struct RoutingArguments {
  Routing routing;
  int blocks_per_token;
  int teams_per_row;  // Of the router's weights.
  uint64_t logits_offset;
};

// Dynamic, so that a block can take exactly half of a multiprocessor.
struct Shared {
  uint32_t keys[Routing::kMaxExperts];
  uint32_t sorted_keys[Routing::kMaxExperts];
  float values[Routing::kMaxExperts];
  float used_scores[kMaxUsedExperts];
  float dots[kMaxTeams];
  float squares[kMaxTeams];
  bool last;
};

OUTBOARD_DEVICE float dot(const float4& left, const float4& right, float sum) {
  return fmaf(left.x, right.x,
              fmaf(left.y, right.y, fmaf(left.z, right.z, fmaf(left.w, right.w, sum))));
}

// This block's rows of the router.
struct RouterRows {
  int first;
  int count;

  OUTBOARD_DEVICE RouterRows(const RoutingArguments& args, int part) {
    const int most = static_cast<int>(blockDim.x) / kTeamWidth / args.teams_per_row;
    first = part * most;
    count = min(most, args.routing.experts - first);
  }
};

// True in the block that then sees all of the token's logits.
OUTBOARD_DEVICE bool multiply_by_router(const RoutingArguments& args, int token, int part,
                                        float* logits, Shared& shared, const Context& context) {
  const Routing::Router& router = args.routing.router;
  const int thread = static_cast<int>(threadIdx.x);
  const RouterRows rows(args, part);
  const int quads = router.columns / 4;
  const int row = rows.first + min(team_index() / args.teams_per_row, rows.count - 1);
  const auto* weights = reinterpret_cast<const float4*>(router.weights) + int64_t{row} * quads;
  const auto* input = reinterpret_cast<const float4*>(router.input) + int64_t{token} * quads;
  const auto* gains = reinterpret_cast<const float4*>(router.norm_weight);
  const auto times_gain = [&](const float4& x, int quad) {
    const float4 gain = gains != nullptr ? gains[quad] : float4{1, 1, 1, 1};
    return float4{x.x * gain.x, x.y * gain.y, x.z * gain.z, x.w * gain.w};
  };
  float sum = 0;
  float squares = 0;
  const int stride = args.teams_per_row * kTeamWidth;
#pragma unroll 2
  for (int quad = thread % stride; quad < quads; quad += stride) {
    const float4 x = input[quad];
    sum = dot(times_gain(x, quad), weights[quad], sum);
    squares = dot(x, x, squares);
  }
  sum = reduce_lanes<kTeamWidth>(sum, Sum{});
  squares = reduce_lanes<kTeamWidth>(squares, Sum{});
  if (team_lane() == 0) {
    shared.dots[team_index()] = sum;
    shared.squares[team_index()] = squares;
  }
  __syncthreads();

  // Lane t adds up the teams that share a row with team t.
  const int teams = static_cast<int>(blockDim.x) / kTeamWidth;
  sum = shared.dots[team_lane() % teams];
  squares = shared.squares[team_lane() % teams];
  for (int distance = 1; distance < args.teams_per_row; distance *= 2) {
    sum += shuffle_xor(sum, distance);
    squares += shuffle_xor(squares, distance);
  }
  const float factor =
      gains != nullptr
          ? rsqrtf(__fdividef(squares, static_cast<float>(router.columns)) + router.epsilon)
          : 1;
  if (team_index() == 0) {
    if (thread % args.teams_per_row == 0 && thread < rows.count * args.teams_per_row)
      logits[rows.first + thread / args.teams_per_row] = sum * factor;
    sync_team();
    if (thread == 0) shared.last = arrive_last(&context.counters[token], args.blocks_per_token);
  } else if (router.normal != nullptr) {
    const int own = divide_up(quads, args.blocks_per_token);
    for (int quad = part * own + thread - kTeamWidth; quad < min(quads, (part + 1) * own);
         quad += static_cast<int>(blockDim.x) - kTeamWidth) {
      const float4 x = times_gain(input[quad], quad);
      reinterpret_cast<float4*>(router.normal)[int64_t{token} * quads + quad] = {
          x.x * factor, x.y * factor, x.z * factor, x.w * factor};
    }
  }
  __syncthreads();
  return shared.last;
}

// The whole team takes part. A row that is all minus infinity gives zeros.
template <typename Values>
OUTBOARD_DEVICE float softmax_of(float own, int count, const Values& value_at) {
  float peak = -kInfinity;
  for (int i = team_lane(); i < count; i += kTeamWidth) peak = fmaxf(peak, value_at(i));
  peak = reduce_lanes<kTeamWidth>(peak, Max{});
  if (peak == -kInfinity) peak = 0;
  float total = 0;
  for (int i = team_lane(); i < count; i += kTeamWidth) total += expf(value_at(i) - peak);
  total = reduce_lanes<kTeamWidth>(total, Sum{});
  return total == 0 ? 0 : expf(own - peak) / total;
}

// Orders like the value, with both zeros alike and NaN lowest.
OUTBOARD_DEVICE uint32_t key_of(float value) {
  if (value != value) return 0;
  const uint32_t bits = value == 0 ? 0 : __float_as_uint(value);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

// How many keys come before keys[own], highest first and equal ones as they lie.
OUTBOARD_DEVICE int rank_among(const uint32_t* keys, int count, int own) {
  const uint32_t key = keys[own];
  int rank = 0;
#pragma unroll 8
  for (int i = 0; i < count; ++i) rank += keys[i] + (i < own ? 1 : 0) > key ? 1 : 0;
  return rank;
}

// The same among the keys of the first `teams` teams, each of which sorts its own for the others
// to search.
OUTBOARD_DEVICE int rank_in_block(uint32_t key, int teams, Shared& shared) {
  const int first = team_index() * kTeamWidth;
  const bool takes_part = team_index() < teams;
  int rank = 0;
  if (takes_part) {
    shared.keys[threadIdx.x] = key;
    sync_team();
    rank = rank_among(shared.keys + first, kTeamWidth, team_lane());
    shared.sorted_keys[first + rank] = key;
  }
  __syncthreads();
  if (!takes_part) return 0;
#pragma unroll 4
  for (int team = 0; team < teams; ++team) {
    const uint32_t* keys = shared.sorted_keys + team * kTeamWidth;
    const uint32_t least = team < team_index() ? key : key + 1;
    int before = 0;
#pragma unroll
    for (int step = kTeamWidth / 2; step > 0; step /= 2)
      before += keys[before + step - 1] >= least ? step : 0;
    before += keys[before] >= least ? 1 : 0;
    if (team != team_index()) rank += before;
  }
  return rank;
}

OUTBOARD_DEVICE bool in_best_groups(const Routing& routing, float choice, Shared& shared) {
  const int expert = static_cast<int>(threadIdx.x);
  const bool exists = expert < routing.experts;
  const int size = routing.experts / routing.groups;
  const int group = expert / size;
  shared.keys[expert] = key_of(choice);
  __syncthreads();
  if (exists) {
    const int rank = rank_among(shared.keys + group * size, size, expert % size);
    if (rank < Routing::kBestOfGroup) shared.values[group * Routing::kBestOfGroup + rank] = choice;
  }
  __syncthreads();
  static_assert(Routing::kBestOfGroup == 2);
  if (expert < routing.groups)
    shared.keys[expert] = key_of(shared.values[2 * expert] + shared.values[2 * expert + 1]);
  __syncthreads();
  const bool kept = exists && rank_among(shared.keys, routing.groups, group) < routing.kept_groups;
  __syncthreads();
  return kept;
}

OUTBOARD_DEVICE void write_factors(const Routing& routing, int token, const float* scores) {
  const bool used = team_lane() < routing.used;
  float factor = used ? scores[team_lane()] : 0;
  if (routing.softmax_of_used)
    factor = softmax_of(factor, routing.used, [&](int i) { return scores[i]; });
  if (routing.divided_by_sum) {
    const float sum = reduce_lanes<kTeamWidth>(used ? factor : 0, Sum{});
    factor /= fmaxf(fminf(sum, routing.sum_limits.most), routing.sum_limits.least);
  }
  if (!used) return;
  routing.factors[int64_t{token} * routing.used + team_lane()] =
      fmaf(factor, routing.scale.factor, routing.scale.bias);
}

__global__ void __launch_bounds__(Routing::kMaxExperts)
    route(OUTBOARD_ARGUMENTS RoutingArguments args, Context context) {
  const Routing& routing = args.routing;
  const Routing::Router& router = routing.router;
  Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared_memory());
  const int token = static_cast<int>(blockIdx.x) / args.blocks_per_token;
  const int part = static_cast<int>(blockIdx.x) % args.blocks_per_token;
  const int expert = static_cast<int>(threadIdx.x);
  const bool exists = expert < routing.experts;
  release_next_kernel();
  if (router.weights != nullptr && token == 0) {
    const RouterRows rows(args, part);
    const int row_bytes = router.columns * static_cast<int>(sizeof(float));
    if (expert < rows.count)
      prefetch_to_l2(router.weights + int64_t{rows.first + expert} * router.columns, row_bytes);
    if (expert == kTeamWidth && part == 0 && router.norm_weight != nullptr)
      prefetch_to_l2(router.norm_weight, row_bytes);
  }
  await_inputs(context);
  if (token >= routing.tokens) return;

  const auto own = [&](const float* row) { return exists && row != nullptr ? row[expert] : 0; };
  const float logit_bias = own(routing.logit_bias);
  const float choice_bias = own(routing.choice_bias);
  const int64_t first = int64_t{token} * routing.experts;
  const float* logits = routing.logits;
  if (router.weights != nullptr) {
    auto* computed = reinterpret_cast<float*>(context.work + args.logits_offset);
    if (!multiply_by_router(args, token, part, computed + first, shared, context)) return;
    logits = computed;
  }

  float score = exists ? load_from_peer(logits + first + expert) + logit_bias : 0;
  const int teams = divide_up(routing.experts, kTeamWidth);
  if (routing.scores == Routing::Scores::softmax) {
    shared.values[expert] = score;
    __syncthreads();
    if (team_index() < teams)
      score = softmax_of(score, routing.experts, [&](int i) { return shared.values[i]; });
  } else if (routing.scores == Routing::Scores::function) {
    score = other_gate(routing.function, score);
  }
  float choice = score + choice_bias;
  if (routing.groups > 1 && !in_best_groups(routing, choice, shared)) choice = -kInfinity;
  const int rank = rank_in_block(exists ? key_of(choice) : 0, teams, shared);
  if (exists && routing.order != nullptr) routing.order[first + rank] = expert;
  if (routing.used == 0) return;
  if (exists && rank < routing.used) shared.used_scores[rank] = score;
  __syncthreads();
  if (team_index() == 0) write_factors(routing, token, shared.used_scores);
}

}  // namespace

void add_routing(Launches& launches, const Routing& routing) {
  RoutingArguments args{routing, 1, 1};
  Geometry geometry{routing.tokens, round_up(routing.experts, kTeamWidth), sizeof(Shared)};
  if (routing.router.weights != nullptr) {
    const Capabilities& device = launches.capabilities();
    geometry.threads =
        routing.experts <= kLeastRouterThreads ? kLeastRouterThreads : Routing::kMaxExperts;
    const int teams = geometry.threads / kTeamWidth;
    // As many blocks as fit in one wave.
    const auto least_rows = static_cast<unsigned>(
        divide_up(routing.experts, std::max(device.multiprocessors / routing.tokens, 1)));
    const int rows = std::min(static_cast<int>(std::bit_ceil(least_rows)), teams);
    args.blocks_per_token = divide_up(routing.experts, rows);
    args.teams_per_row = teams / rows;
    args.logits_offset = launches.take_work(sizeof(float) * routing.experts * routing.tokens);
    geometry.blocks *= args.blocks_per_token;
    geometry = in_half_of_each(device, geometry);
  }
  launches.add("routing", route, geometry, args);
}

}  // namespace outboard::gpu
