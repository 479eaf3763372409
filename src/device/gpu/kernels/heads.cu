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
};

struct HeadArguments {
  std::array<SharedOut, HeadChains::kMaxCount> parts;
  int count;
};

OUTBOARD_DEVICE float norm_factor(const HeadChain& chain, const std::byte* x) {
  const auto columns = static_cast<int>(chain.input.columns());
  float squares = 0;
#pragma unroll 4
  for (int i = team_lane(); i < columns; i += kTeamWidth) {
    const float value = read(chain.input, x, i);
    squares = fmaf(value, value, squares);
  }
  return rsqrtf(reduce_lanes<kTeamWidth>(squares, Sum{}) / static_cast<float>(columns) +
                chain.epsilon);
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
  const Turn turn = rotated ? turn_of<true>(rotation, at.i2, pair) : Turn{};
  std::byte* to = address_of(chain.destination, int64_t{run} * part.heads * columns, context);
#pragma unroll
  for (int head = 0; head < kMaxHeads; ++head) {
    if (head >= part.heads) break;
    const float factor =
        chain.normalised ? norm_factor(chain, first_head + head * chain.input.strides[1]) : 1;
    const float real = values[head].x * factor * weight.x;
    const float imaginary = values[head].y * factor * weight.y;
    if (to == nullptr || 2 * pair >= columns) continue;
    std::byte* row = to + head * part.head_stride;
    write(chain.destination.tensor, row, first,
          rotated ? real * turn.cosine - imaginary * turn.sine : real);
    write(chain.destination.tensor, row, second,
          rotated ? real * turn.sine + imaginary * turn.cosine : imaginary);
  }
}

__global__ void __launch_bounds__(kThreads)
    head_chains(OUTBOARD_ARGUMENTS HeadArguments args, Context context) {
  release_next_kernel();
  int64_t team = grid_thread() / kTeamWidth;
  int index = 0;
  for (; index < args.count && team >= args.parts[index].teams; ++index)
    team -= args.parts[index].teams;
  if (index < args.count) run_team(args.parts[index], team, context);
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

SharedOut share_out(HeadChain chain) {
  cut_into_heads(chain);
  const Shape& shape = chain.input.shape;
  const Destination& to = chain.destination;
  SharedOut part{chain, static_cast<int>(divide_up(shape[0], 2 * kTeamWidth)), 1};
  const bool head_by_head = !to.ids && to.shape == shape;
  if (head_by_head || to.shape[0] % (shape[0] * shape[1]) == 0) {
    part.head_stride = head_by_head ? to.tensor.strides[1] : shape[0] * to.tensor.strides[0];
    part.heads = kMaxHeads;
    while (shape[1] % part.heads != 0) --part.heads;
  }
  part.teams = chain.input.rows() / part.heads * part.teams_per_row;
  return part;
}

}  // namespace

void add_head_chains(Launches& launches, const HeadChains& heads) {
  HeadArguments args{.count = heads.count};
  int64_t teams = 0;
  for (int i = 0; i < heads.count; ++i) {
    args.parts[i] = share_out(heads.chains[i]);
    teams += args.parts[i].teams;
  }
  launches.add("heads", head_chains, {divide_up(teams, kThreads / kTeamWidth), kThreads}, args);
}

}  // namespace outboard::gpu
