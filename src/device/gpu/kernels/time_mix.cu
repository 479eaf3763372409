#include "device/gpu/kernels/time_mix_head.cuh"

namespace outboard::gpu {
namespace {

constexpr int kShiftThreads = 256;
constexpr int kSliceColumns = 4 * kShiftThreads;

struct RowMoments {
  Two mean;
  Two factor;
};

// Of two rows at once.
OUTBOARD_DEVICE RowMoments moments_of(const TokenShift& shift, const float* own,
                                      const float* other) {
  constexpr int kShiftTeams = kShiftThreads / kTeamWidth;
  __shared__ Two of_teams[2][kShiftTeams];
  const float share = 1 / static_cast<float>(shift.columns);
  const auto mean_of = [&](Two* of_team, const auto& term) {
    Two sums{};
#pragma unroll 4
    for (int column = 4 * static_cast<int>(threadIdx.x); column < shift.columns;
         column += kSliceColumns) {
      const Four x[] = {load<Four>(own + column), load<Four>(other + column)};
#pragma unroll
      for (int i = 0; i < 8; ++i) sums.at[i % 2] += term(i % 2, x[i % 2].at[i / 2]);
    }
#pragma unroll
    for (float& sum : sums.at) sum = reduce_lanes<kTeamWidth>(sum, Sum{});
    if (team_lane() == 0) of_team[team_index()] = sums;
    __syncthreads();
    sums = {};
#pragma unroll
    for (int i = 0; i < 2 * kShiftTeams; ++i) sums.at[i % 2] += of_team[i / 2].at[i % 2];
    return Two{{sums.at[0] * share, sums.at[1] * share}};
  };
  const Two mean = mean_of(of_teams[0], [](int, float x) { return x; });
  const Two variance = mean_of(
      of_teams[1], [&](int row, float x) { return (x - mean.at[row]) * (x - mean.at[row]); });
  return {mean, {{rsqrtf(variance.at[0] + shift.epsilon), rsqrtf(variance.at[1] + shift.epsilon)}}};
}

// A block takes a slice of one token's columns, and normalises that token and the one before. For
// the first token it takes the last instead, so one thread both reads and replaces what is carried.
__global__ void __launch_bounds__(kShiftThreads)
    shift_tokens(OUTBOARD_ARGUMENTS TokenShift shift, Context context) {
  release_next_kernel();
  const int slices = divide_up(shift.columns, kSliceColumns);
  const int row = static_cast<int>(blockIdx.x) / slices;
  const int wanted =
      static_cast<int>(blockIdx.x) % slices * kSliceColumns + 4 * static_cast<int>(threadIdx.x);
  const int column = min(wanted, shift.columns - 4);
  const int sequence = row / shift.tokens;
  const bool is_first = row % shift.tokens == 0;
  const int64_t start = int64_t{row} * shift.columns;
  const float* own_row = shift.x + start;
  const float* other_row = own_row + int64_t{is_first ? shift.tokens - 1 : -1} * shift.columns;
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    const int row_bytes = shift.columns * static_cast<int>(sizeof(float));
    prefetch_to_l2(shift.gain, row_bytes);
    prefetch_to_l2(shift.bias, row_bytes);
    prefetch_to_l2(shift.before.data, row_bytes);
    prefetch_to_l2(shift.shares, shift.mix_count * row_bytes);
  }
  await_inputs(context);

  const auto gain = load<Four>(shift.gain + column);
  const auto bias = load<Four>(shift.bias + column);
  const auto carried = is_first ? load<Four>(shift.before.of(sequence) + column) : Four{};
  Four shares[TokenShift::kMaxMixes];
#pragma unroll
  for (int mix = 0; mix < TokenShift::kMaxMixes; ++mix) {
    if (mix < shift.mix_count)
      shares[mix] = load<Four>(shift.shares + int64_t{mix} * shift.columns + column);
  }
  auto own = load<Four>(own_row + column);
  auto other = load<Four>(other_row + column);
  const RowMoments moments = moments_of(shift, own_row, other_row);
  const auto normalise = [&](int which, Four& x) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      x.at[i] = fmaf((x.at[i] - moments.mean.at[which]) * moments.factor.at[which], gain.at[i],
                     bias.at[i]);
    }
  };
  normalise(0, own);
  normalise(1, other);
  if (wanted != column) return;

  const Four previous = is_first ? carried : other;
  const int64_t mix_pitch = int64_t{shift.columns} * shift.tokens * shift.sequences;
#pragma unroll
  for (int mix = 0; mix < TokenShift::kMaxMixes; ++mix) {
    if (mix >= shift.mix_count) break;
    Four mixed;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      mixed.at[i] = fmaf(previous.at[i] - own.at[i], shares[mix].at[i], own.at[i]);
    store(shift.mixes + mix * mix_pitch + start + column, mixed);
  }
  if (shift.normal != nullptr) store(shift.normal + start + column, own);
  if (is_first && shift.after.data != nullptr) store(shift.after.of(sequence) + column, other);
}

constexpr int kHelpers = 8;

constexpr int kKeeperTeams = kKeepers / kTeamWidth;
constexpr int kMostHeadParts = 4;
// With fewer, the launch that finishes a shared head costs more than sharing saves.
constexpr int kLeastTokensToShare = 64;

struct HeadArguments : HeadUpdate {
  int parts;  // Blocks that share the rows of a head. More than one leave y in the output.
};

struct HeadPlace {
  int head;
  int sequence;

  OUTBOARD_DEVICE HeadPlace(const HeadUpdate& update, unsigned number)
      : head(static_cast<int>(number) % update.heads),
        sequence(static_cast<int>(number) / update.heads) {}
  OUTBOARD_DEVICE float* state_in(const PerSequence& states) const {
    return states.of(sequence) + int64_t{head} * kHead * kHead;
  }
};

// For one token, the first team of keepers is the helper too.
__global__ void OUTBOARD_BOUNDS(kKeepers, 4)
    update_heads_once(OUTBOARD_ARGUMENTS HeadUpdate update, Context context) {
  __shared__ Handover handover;
  release_next_kernel();
  const HeadPlace place(update, blockIdx.x);
  if (threadIdx.x == kTeamWidth && place.sequence == 0) {
    prefetch_to_l2(place.state_in(update.before), kHead * kHead * sizeof(float));
    const float* const vectors[] = {update.decay_bias, update.rate_bias,     update.lean_bias,
                                    update.rate_share, update.removal_scale, update.bonus,
                                    update.gain,       update.bias};
#pragma unroll
    for (const float* vector : vectors)
      prefetch_to_l2(vector + int64_t{place.head} * kHead, kHead * sizeof(float));
  }
  Helper helper(update, place.head, place.sequence);
  await_inputs(context);

  KeptState state(team_index());
  state.read(place.state_in(update.before));
  Helper::Rest rest{};
  if (team_index() == 0) {
    helper.read_vectors();
    rest = helper.prepare(helper.read_token(0), handover);
  }
  __syncthreads();
  state.hand_over(state.advance(handover), handover);
  __syncthreads();
  if (team_index() == 0) helper.finish(0, Helper::y_in(handover), rest);
  state.write(place.state_in(update.after));
}

// While the keepers work through a batch of tokens, each helper finishes one of the batch before,
// prepares one of the next, and fetches one of the batch after that.
__global__ void OUTBOARD_BOUNDS(kKeepers + kHelpers * kTeamWidth, 1)
    update_heads(OUTBOARD_ARGUMENTS HeadArguments update, Context context) {
  __shared__ Handover handovers[2][kHelpers];
  begin_kernel(context);
  const HeadPlace place(update, blockIdx.x / update.parts);
  const int part = static_cast<int>(blockIdx.x) % update.parts;
  const int keeper_teams = kKeeperTeams / update.parts;
  const int own = team_index() - keeper_teams;
  const bool has_own_y = team_lane() * update.parts / kTeamWidth == part;
  const int last = update.tokens - 1;
  Helper helper(update, place.head, place.sequence);
  KeptState state(part * keeper_teams + team_index());
  Helper::Token fetched{};
  Helper::Rest kept{};
  Helper::Rest done{};
  if (own < 0) {
    state.read(place.state_in(update.before));
  } else {
    helper.read_vectors();
    fetched = helper.read_token(min(own, last));
  }
  for (int first = -kHelpers, turn = 1; first - kHelpers <= last; first += kHelpers, turn ^= 1) {
    if (own >= 0) {
      Handover& handover = handovers[turn ^ 1][own];
      const int token = first + own;
      if (const int earlier = token - kHelpers; earlier >= 0 && earlier <= last) {
        if (update.parts == 1) {
          helper.finish(earlier, Helper::y_in(handover), done);
        } else if (has_own_y) {
          store(helper.output(earlier), Helper::y_in(handover));
        }
      }
      done = kept;
      kept = helper.prepare(fetched, handover);
      fetched = helper.read_token(min(token + 2 * kHelpers, last));
    } else if (first >= 0 && first + kHelpers - 1 <= last) {
      // The stores come last, or each token's loads would wait for those of the one before.
      float y[kHelpers];
#pragma unroll
      for (int i = 0; i < kHelpers; ++i) y[i] = state.advance(handovers[turn][i]);
#pragma unroll
      for (int i = 0; i < kHelpers; ++i) state.hand_over(y[i], handovers[turn][i]);
    } else if (first >= 0) {
#pragma unroll 1
      for (int i = 0; first + i <= last; ++i)
        state.hand_over(state.advance(handovers[turn][i]), handovers[turn][i]);
    }
    __syncthreads();
  }
  if (own < 0) state.write(place.state_in(update.after));
}

// After heads were shared. A team takes one token, and prepares it once more for what that leaves.
__global__ void __launch_bounds__(kHelpers* kTeamWidth)
    finish_heads(OUTBOARD_ARGUMENTS HeadUpdate update, Context context) {
  __shared__ Handover unused[kHelpers];
  begin_kernel(context);
  const int heads = update.heads * update.sequences;
  const HeadPlace place(update, blockIdx.x % heads);
  const int token = static_cast<int>(blockIdx.x) / heads * kHelpers + team_index();
  if (token >= update.tokens) return;
  Helper helper(update, place.head, place.sequence);
  helper.read_vectors();
  const auto y = load<Two>(helper.output(token));
  helper.finish(token, y, helper.prepare(helper.read_token(token), unused[team_index()]));
}

}  // namespace

void add_token_shift(Launches& launches, const TokenShift& shift) {
  const int64_t rows = int64_t{shift.tokens} * shift.sequences;
  launches.add("token_shift", shift_tokens,
               {rows * divide_up(shift.columns, kSliceColumns), kShiftThreads}, shift);
}

void add_head_update(Launches& launches, HeadUpdate update) {
  if (update.first_value == nullptr) {
    // A value that leans toward itself stays as it is.
    update.first_value = update.lean = update.value;
    update.lean_bias = update.rate_bias;
  }
  const int64_t heads = int64_t{update.heads} * update.sequences;
  if (update.tokens == 1) {
    launches.add("head_update", update_heads_once, {heads, kKeepers}, update);
    return;
  }
  int parts = update.tokens >= kLeastTokensToShare ? kMostHeadParts : 1;
  while (parts > 1 && heads * parts > launches.capabilities().multiprocessors) parts /= 2;
  constexpr int kHelperThreads = kHelpers * kTeamWidth;
  launches.add("head_update", update_heads, {heads * parts, kKeepers / parts + kHelperThreads},
               HeadArguments{update, parts});
  if (parts == 1) return;
  launches.add("head_finish", finish_heads,
               {heads * divide_up(update.tokens, kHelpers), kHelperThreads}, update);
}

}  // namespace outboard::gpu
