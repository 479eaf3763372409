#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/time_mix.h"
#include "graph/scalar_math.h"

namespace outboard::gpu {
namespace {

template <int kCount>
struct alignas(kCount * sizeof(float)) Neighbours {
  float at[kCount];
};
using Two = Neighbours<2>;
using Four = Neighbours<4>;

constexpr int kShiftThreads = 256;
constexpr int kSliceColumns = 4 * kShiftThreads;

struct RowMoments {
  float mean;
  float factor;
};

OUTBOARD_DEVICE RowMoments moments_of(const TokenShift& shift, const float* row) {
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
#pragma unroll 4
    for (int column = 4 * static_cast<int>(threadIdx.x); column < shift.columns;
         column += kSliceColumns) {
      const auto x = load<Four>(row + column);
      sum += term(x.at[0]) + term(x.at[1]) + term(x.at[2]) + term(x.at[3]);
    }
    return reduce_block(sum, Sum{}, 0.0F) / static_cast<float>(shift.columns);
  };
  const float mean = mean_of([](float x) { return x; });
  return {mean, rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + shift.epsilon)};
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
  const auto normalised = [&](const float* x) OUTBOARD_INLINED {
    auto u = load<Four>(x + column);
    const auto [mean, factor] = moments_of(shift, x);
#pragma unroll
    for (int i = 0; i < 4; ++i) u.at[i] = fmaf((u.at[i] - mean) * factor, gain.at[i], bias.at[i]);
    return u;
  };
  const Four own = normalised(own_row);
  const Four other = shift.tokens > 1 ? normalised(other_row) : own;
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

// A block takes one head of one sequence. Its keepers hold the state in registers through all the
// tokens, and do only what must be done in order. Meanwhile each helping team prepares one token of
// the next batch, and finishes one of the batch before.
constexpr int kHead = HeadUpdate::kHeadSize;
constexpr int kKeptRows = 2;
constexpr int kRowLanes = 8;
constexpr int kKeptFours = kHead / 4 / kRowLanes;
constexpr int kKeepers = kHead / kKeptRows * kRowLanes;
constexpr int kMostHelpers = 8;

// Between a helper and the keepers. Each helper has two, which it uses in turn.
struct Handover {
  float receptance[kHead];
  float decay[kHead];
  float key[kHead];
  float value[kHead];
  float removal[kHead];
  float replacement[kHead];  // Negated.
  float y[kHead];
};

// What a helper remembers of a token in order to finish it.
struct Unfinished {
  Two gain;
  Two addend;
  Two gate;
};

OUTBOARD_DEVICE float sum_over_head(const Two& terms) {
  return reduce_lanes<kTeamWidth>(terms.at[0] + terms.at[1], Sum{});
}

// A lane has two channels. `channel` counts them within a token, and `element` within all.
OUTBOARD_DEVICE Unfinished prepare_token(const HeadUpdate& update, int channel, int64_t element,
                                         Handover& to) {
  const auto of_token = [&](const float* data) { return load<Two>(data + element); };
  const auto of_channel = [&](const float* data) { return load<Two>(data + channel); };
  const bool leans = update.first_value != nullptr;
  const Two receptance = of_token(update.receptance);
  Two decay = of_token(update.decay);
  Two key = of_token(update.key);
  Two value = of_token(update.value);
  Two rate = of_token(update.rate);
  const Two first_value = leans ? of_token(update.first_value) : value;
  const Two lean = leans ? of_token(update.lean) : Two{};
  const Two lean_bias = leans ? of_channel(update.lean_bias) : Two{};
  const Two decay_bias = of_channel(update.decay_bias);
  const Two rate_bias = of_channel(update.rate_bias);
  const Two rate_share = of_channel(update.rate_share);
  Two removal = of_channel(update.removal_scale);
  Two bonus = of_channel(update.bonus);
  Unfinished rest{of_channel(update.gain), of_channel(update.bias), of_token(update.gate)};
  Two squares;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    decay.at[i] = expf(update.decay_scale * logistic(decay.at[i] + decay_bias.at[i]));
    rate.at[i] = logistic(rate.at[i] + rate_bias.at[i]);
    value.at[i] += (first_value.at[i] - value.at[i]) * logistic(lean.at[i] + lean_bias.at[i]);
    removal.at[i] *= key.at[i];
    squares.at[i] = removal.at[i] * removal.at[i];
    const float share = key.at[i] * rate_share.at[i];
    key.at[i] += fmaf(rate.at[i], share, -share);
    bonus.at[i] *= key.at[i] * receptance.at[i];
  }
  const float shortening = 1 / fmaxf(sqrtf(sum_over_head(squares)), update.length_epsilon);
  const float total_bonus = sum_over_head(bonus);
  Two replacement;
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    removal.at[i] *= shortening;
    replacement.at[i] = -removal.at[i] * rate.at[i];
    rest.addend.at[i] = fmaf(value.at[i], total_bonus, rest.addend.at[i]);
  }
  const int place = 2 * team_lane();
  store(to.receptance + place, receptance);
  store(to.decay + place, decay);
  store(to.key + place, key);
  store(to.value + place, value);
  store(to.removal + place, removal);
  store(to.replacement + place, replacement);
  return rest;
}

OUTBOARD_DEVICE void finish_token(const HeadUpdate& update, int64_t element, const Handover& from,
                                  const Unfinished& rest) {
  auto y = load<Two>(from.y + 2 * team_lane());
  const float mean = sum_over_head(y) / kHead;
  y = {y.at[0] - mean, y.at[1] - mean};
  const float factor =
      rsqrtf(sum_over_head({y.at[0] * y.at[0], y.at[1] * y.at[1]}) / kHead + update.norm_epsilon);
#pragma unroll
  for (int i = 0; i < 2; ++i)
    y.at[i] = fmaf(y.at[i] * factor, rest.gain.at[i], rest.addend.at[i]) * rest.gate.at[i];
  store(update.output + element, y);
}

// One keeper's part of the state: runs of four columns in neighbouring rows.
class KeptState {
 public:
  OUTBOARD_DEVICE void read(const float* state) {
    for_each_run([&](int row, int run) { runs_[row][run] = load<Four>(state + place(row, run)); });
  }
  OUTBOARD_DEVICE void write(float* state) const {
    for_each_run([&](int row, int run) { store(state + place(row, run), runs_[row][run]); });
  }

  OUTBOARD_DEVICE void advance(Handover& token) {
    const Rows recalled = times(token.removal);
    const auto value = load<Rows>(token.value + first_row());
    for_each_run([&](int row, int run) {
      const auto decay = load<Four>(token.decay + column(run));
      const auto key = load<Four>(token.key + column(run));
      const auto replacement = load<Four>(token.replacement + column(run));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float& element = runs_[row][run].at[i];
        element = fmaf(recalled.at[row], replacement.at[i],
                       fmaf(element, decay.at[i], value.at[row] * key.at[i]));
      }
    });
    const Rows y = times(token.receptance);
    if (column(0) == 0) store(token.y + first_row(), y);
  }

 private:
  using Rows = Neighbours<kKeptRows>;

  static OUTBOARD_DEVICE int first_row() {
    return static_cast<int>(threadIdx.x / kRowLanes) * kKeptRows;
  }
  static OUTBOARD_DEVICE int column(int run) {
    return 4 * (run * kRowLanes + static_cast<int>(threadIdx.x % kRowLanes));
  }
  static OUTBOARD_DEVICE int place(int row, int run) {
    return (first_row() + row) * kHead + column(run);
  }
  template <typename Visitor>
  static OUTBOARD_DEVICE void for_each_run(const Visitor& visit) {
#pragma unroll
    for (int i = 0; i < kKeptFours * kKeptRows; ++i) visit(i % kKeptRows, i / kKeptRows);
  }

  OUTBOARD_DEVICE Rows times(const float* vector) const {
    Rows sums{};
    for_each_run([&](int row, int run) {
      const auto factors = load<Four>(vector + column(run));
#pragma unroll
      for (int i = 0; i < 4; ++i)
        sums.at[row] = fmaf(runs_[row][run].at[i], factors.at[i], sums.at[row]);
    });
#pragma unroll
    for (float& sum : sums.at) sum = reduce_lanes<kRowLanes>(sum, Sum{});
    return sums;
  }

  Four runs_[kKeptRows][kKeptFours];
};

__global__ void __launch_bounds__(kKeepers + kMostHelpers * kTeamWidth)
    update_heads(OUTBOARD_ARGUMENTS HeadUpdate update, Context context) {
  release_next_kernel();
  const int head = static_cast<int>(blockIdx.x) % update.heads;
  const int sequence = static_cast<int>(blockIdx.x) / update.heads;
  const int helpers = min(update.tokens, kMostHelpers);
  const int helper = team_index() - kKeepers / kTeamWidth;
  const int64_t state_offset = int64_t{head} * kHead * kHead;
  const int channel = head * kHead + 2 * team_lane();
  const auto element = [&](int token) {
    return (int64_t{sequence} * update.tokens + token) * update.heads * kHead + channel;
  };
  if (threadIdx.x == 0) {
    prefetch_to_l2(update.before.of(sequence) + state_offset, kHead * kHead * sizeof(float));
#pragma unroll
    for (const float* vector :
         {update.decay_bias, update.rate_bias, update.lean_bias, update.rate_share,
          update.removal_scale, update.bonus, update.gain, update.bias}) {
      if (vector != nullptr && sequence == 0)
        prefetch_to_l2(vector + channel, kHead * sizeof(float));
    }
  }
  await_inputs(context);

  auto* current = reinterpret_cast<Handover*>(dynamic_shared_memory());
  Handover* other = current + helpers;
  KeptState state{};
  Unfinished kept{};
  Unfinished done{};
  if (helper < 0) state.read(update.before.of(sequence) + state_offset);
  for (int first = -helpers; first - helpers < update.tokens; first += helpers) {
    if (helper >= 0) {
      const int token = first + helper;
      if (token >= helpers && token - helpers < update.tokens)
        finish_token(update, element(token - helpers), other[helper], done);
      done = kept;
      if (token + helpers < update.tokens)
        kept = prepare_token(update, channel, element(token + helpers), other[helper]);
    } else if (first >= update.tokens) {
      state.write(update.after.of(sequence) + state_offset);
    } else if (first >= 0) {
#pragma unroll 2
      for (int i = 0; i < min(helpers, update.tokens - first); ++i) state.advance(current[i]);
    }
    __syncthreads();
    Handover* spent = current;
    current = other;
    other = spent;
  }
}

}  // namespace

void add_token_shift(Launches& launches, const TokenShift& shift) {
  const int64_t rows = int64_t{shift.tokens} * shift.sequences;
  launches.add("token_shift", shift_tokens,
               {rows * divide_up(shift.columns, kSliceColumns), kShiftThreads}, shift);
}

void add_head_update(Launches& launches, const HeadUpdate& update) {
  const int helpers = std::min(update.tokens, int{kMostHelpers});
  launches.add("head_update", update_heads,
               {int64_t{update.heads} * update.sequences, kKeepers + helpers * kTeamWidth,
                2 * helpers * static_cast<int>(sizeof(Handover))},
               update);
}

}  // namespace outboard::gpu
