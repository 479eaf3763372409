// One thread for each pair of elements, and whole teams for each row.
#include "device/gpu/kernels/heads.cuh"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 256;

struct HeadArguments {
  HeadChains heads;
  std::array<int64_t, HeadChains::kMaxCount> teams;
};

OUTBOARD_PORTABLE int teams_per_row(const HeadChain& chain) {
  return static_cast<int>(divide_up(chain.input.columns(), 2 * kTeamWidth));
}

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

OUTBOARD_DEVICE void run_team(const HeadChain& chain, int64_t team, const Context& context) {
  const auto row = static_cast<int>(team / teams_per_row(chain));
  const int pair =
      static_cast<int>(team - int64_t{row} * teams_per_row(chain)) * kTeamWidth + team_lane();
  const RowIndex at = split_row(chain.input.shape, row);
  const std::byte* x = row_at(chain.input, at);
  const float factor = chain.normalised ? norm_factor(chain, x) : 1;
  const auto columns = static_cast<int>(chain.input.columns());
  if (2 * pair >= columns) return;

  const Rotation& rotation = chain.rotation;
  const bool rotated = turns(rotation, pair);
  const bool halves = rotated && rotation.parameters.pairs == RopePairs::halves;
  const int first = halves ? pair : 2 * pair;
  const int second = min(first + (halves ? rotation.parameters.rotated / 2 : 1), columns - 1);
  const auto value = [&](int column) {
    const float scaled = read(chain.input, x, column) * factor;
    return chain.weight ? scaled * read(chain.weight, chain.weight.data, column) : scaled;
  };
  float real = value(first);
  float imaginary = value(second);
  std::byte* to = address_of(chain.destination, int64_t{row} * columns, context);
  if (rotated) {
    const Turn turn = turn_of(rotation, split_row(rotation.shape, row).i2, pair);
    const float turned = real * turn.cosine - imaginary * turn.sine;
    imaginary = real * turn.sine + imaginary * turn.cosine;
    real = turned;
  }
  if (to == nullptr) return;
  write(chain.destination.tensor, to, first, real);
  write(chain.destination.tensor, to, second, imaginary);
}

__global__ void __launch_bounds__(kThreads)
    head_chains(OUTBOARD_ARGUMENTS HeadArguments args, Context context) {
  begin_kernel(context);
  int64_t team = grid_thread() / kTeamWidth;
  int index = 0;
  for (; index < args.heads.count && team >= args.teams[index]; ++index) team -= args.teams[index];
  if (index < args.heads.count) run_team(args.heads.chains[index], team, context);
}

}  // namespace

void add_head_chains(Launches& launches, const HeadChains& heads) {
  HeadArguments args{heads};
  int64_t teams = 0;
  for (int i = 0; i < heads.count; ++i) {
    args.teams[i] = heads.chains[i].input.rows() * teams_per_row(heads.chains[i]);
    teams += args.teams[i];
  }
  launches.add("heads", head_chains, {divide_up(teams, kThreads / kTeamWidth), kThreads}, args);
}

}  // namespace outboard::gpu
