// A thread takes one pair of columns in a few neighbouring heads of a token, which share its angle
// and its row of the destination. Working those out costs far more than moving the values.
#include "device/gpu/kernels/heads.cuh"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kMaxHeads = 4;

struct SharedOut {
  HeadChain chain;
  int teams_per_row;
  int heads;            // That a team takes.
  int64_t head_stride;  // In the destination.
  int64_t teams;
  bool has_float4_rows;
};

struct HeadArguments {
  std::array<SharedOut, HeadChains::kMaxCount> parts;
  int count;
};

// All heads' loads are in flight together.
OUTBOARD_DEVICE void find_norms(const SharedOut& part, const std::byte* first_head,
                                float (&factors)[kMaxHeads]) {
  const Tensor& input = part.chain.input;
  const auto columns = static_cast<int>(input.columns());
  float squares[kMaxHeads] = {};
  const auto head_row = [&](int head) {
    return first_head + min(head, part.heads - 1) * input.strides[1];
  };
  if (part.has_float4_rows) {
#pragma unroll 2
    for (int i = 4 * team_lane(); i < columns; i += 4 * kTeamWidth) {
#pragma unroll
      for (int head = 0; head < kMaxHeads; ++head) {
        const auto x = load<float4>(head_row(head) + i * sizeof(float));
        squares[head] += x.x * x.x + x.y * x.y + x.z * x.z + x.w * x.w;
      }
    }
  } else {
#pragma unroll 1
    for (int i = team_lane(); i < columns; i += kTeamWidth) {
#pragma unroll
      for (int head = 0; head < kMaxHeads; ++head) {
        const float x = read(input, head_row(head), i);
        squares[head] = fmaf(x, x, squares[head]);
      }
    }
  }
#pragma unroll
  for (int head = 0; head < kMaxHeads; ++head) {
    const float total = reduce_lanes<kTeamWidth>(squares[head], Sum{});
    factors[head] = rsqrtf(__fdividef(total, static_cast<float>(columns)) + part.chain.epsilon);
  }
}

OUTBOARD_DEVICE void run_team(const SharedOut& part, int64_t team, const Context& context) {
  const HeadChain& chain = part.chain;
  const auto run = static_cast<int>(team / part.teams_per_row);
  const int pair =
      static_cast<int>(team - int64_t{run} * part.teams_per_row) * kTeamWidth + team_lane();
  const RowIndex at = split_row(chain.input.shape, run * part.heads);
  const std::byte* first_head = row_at(chain.input, at);
  const auto columns = static_cast<int>(chain.input.columns());
  const Rotation& rotation = chain.rotation;
  const bool rotated = turns(rotation, pair);
  const bool halves = rotated && rotation.parameters.pairs == RopePairs::halves;
  const int first = min(halves ? pair : 2 * pair, columns - 1);
  const int second = min(first + (halves ? rotation.parameters.rotated / 2 : 1), columns - 1);
  await_inputs(context);

  float2 values[kMaxHeads];
#pragma unroll
  for (int head = 0; head < kMaxHeads; ++head) {
    if (head >= part.heads) break;
    const std::byte* x = first_head + head * chain.input.strides[1];
    values[head] = {read(chain.input, x, first), read(chain.input, x, second)};
  }
  float2 weight = {1, 1};
  if (chain.weight) {
    weight = {read(chain.weight, chain.weight.data, first),
              read(chain.weight, chain.weight.data, second)};
  }
  float factors[kMaxHeads] = {1, 1, 1, 1};
  if (chain.normalised) find_norms(part, first_head, factors);
  const Turn turn = rotated ? turn_of<true>(rotation, at.i2, pair) : Turn{};
  std::byte* to = address_of(chain.destination, int64_t{run} * part.heads * columns, context);
  if (to == nullptr || 2 * pair >= columns) return;
#pragma unroll
  for (int head = 0; head < kMaxHeads; ++head) {
    if (head >= part.heads) break;
    const float real = values[head].x * factors[head] * weight.x;
    const float imaginary = values[head].y * factors[head] * weight.y;
    std::byte* row = to + head * part.head_stride;
    write(chain.destination.tensor, row, first,
          chain.scale * (rotated ? real * turn.cosine - imaginary * turn.sine : real));
    write(chain.destination.tensor, row, second,
          chain.scale * (rotated ? real * turn.sine + imaginary * turn.cosine : imaginary));
  }
}

__global__ void __launch_bounds__(kThreads)
    head_chains(OUTBOARD_ARGUMENTS HeadArguments args, Context context) {
  release_next_kernel();
  int64_t team = grid_thread() / kTeamWidth;
  int index = 0;
  for (; index < args.count && team >= args.parts[index].teams; ++index)
    team -= args.parts[index].teams;
  if (index == args.count) return await_inputs(context);
  run_team(args.parts[index], team, context);
}

// Rows that are only written can be cut into pieces that count as heads.
void cut_into_heads(HeadChain& chain) {
  constexpr int64_t kPiece = 2 * kTeamWidth;
  Tensor& input = chain.input;
  if (chain.normalised || chain.rotation.positions != nullptr || input.columns() % kPiece != 0 ||
      input.shape[3] != 1)
    return;
  input.shape = {kPiece, input.columns() / kPiece, input.shape[1], input.shape[2]};
  input.strides = {input.strides[0], kPiece * input.strides[0], input.strides[1], input.strides[2]};
}

SharedOut share_out(HeadChain chain, int most_heads) {
  cut_into_heads(chain);
  const Shape& shape = chain.input.shape;
  const Destination& to = chain.destination;
  SharedOut part{chain, static_cast<int>(divide_up(shape[0], 2 * kTeamWidth)), 1};
  const bool head_by_head = !to.ids && to.shape == shape;
  if (head_by_head || to.shape[0] % (shape[0] * shape[1]) == 0) {
    part.head_stride = head_by_head ? to.tensor.strides[1] : shape[0] * to.tensor.strides[0];
    part.heads = most_heads;
    while (shape[1] % part.heads != 0) --part.heads;
  }
  part.teams = chain.input.rows() / part.heads * part.teams_per_row;
  part.has_float4_rows = has_float4_rows(chain.input);
  return part;
}

}  // namespace

void add_head_chains(Launches& launches, const HeadChains& heads) {
  const Capabilities& device = launches.capabilities();
  HeadArguments args{.count = heads.count};
  // One token's heads are too few to fill the device, and the kernel's time is that of one team.
  const Shape& shape = heads.chains[0].input.shape;
  const bool generating = shape[2] * shape[3] == 1 && shape[1] <= device.multiprocessors;
  int64_t teams = 0;
  for (int i = 0; i < heads.count; ++i) {
    args.parts[i] = share_out(heads.chains[i], generating ? 1 : kMaxHeads);
    teams += args.parts[i].teams;
  }
  const Geometry geometry{divide_up(teams, kThreads / kTeamWidth), kThreads};
  const bool placed = generating && geometry.blocks <= device.multiprocessors;
  launches.add("heads", head_chains, placed ? in_half_of_each(device, geometry) : geometry, args);
}

}  // namespace outboard::gpu
