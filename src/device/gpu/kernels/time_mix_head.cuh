// A block takes one head of one sequence. Its keepers hold the state in registers through all the
// tokens, and do only what must be done in order. A helper is a team that does the rest for a
// token.
#pragma once

#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/time_mix.h"

namespace outboard::gpu {

template <int kCount>
struct alignas(kCount * sizeof(float)) Neighbours {
  float at[kCount];
};
using Two = Neighbours<2>;
using Four = Neighbours<4>;

inline constexpr int kHead = HeadUpdate::kHeadSize;
inline constexpr int kKeptRows = 2;
inline constexpr int kRowLanes = 8;
inline constexpr int kKeptFours = kHead / 4 / kRowLanes;
inline constexpr int kKeepers = kHead / kKeptRows * kRowLanes;

// Between a helper and the keepers.
struct alignas(16) Handover {
  float receptance[kHead];
  float decay[kHead];
  float key[kHead];
  float value[kHead];
  float removal[kHead];
  float replacement[kHead];  // Negated.
  float y[kHead];
};

OUTBOARD_DEVICE float sum_over_head(float first, float second) {
  return reduce_lanes<kTeamWidth>(first + second, Sum{});
}

// To within a few bits of float.
OUTBOARD_DEVICE float quick_logistic(float x) { return __fdividef(1, 1 + __expf(-x)); }

// A lane has two channels of the block's head.
class Helper {
 public:
  struct Token {
    Two receptance;
    Two decay;
    Two key;
    Two value;
    Two rate;
    Two gate;
    Two first_value;
    Two lean;
  };
  /// What finishing a token takes besides y.
  struct Rest {
    Two addend;
    Two gate;
  };

  OUTBOARD_DEVICE Helper(const HeadUpdate& update, int head, int sequence)
      : update_(update),
        channel_(head * kHead + 2 * team_lane()),
        first_element_(int64_t{sequence} * update.tokens * update.heads * kHead + channel_) {}

  OUTBOARD_DEVICE void read_vectors() {
    const auto read = [&](const float* data) { return load<Two>(data + channel_); };
    decay_bias_ = read(update_.decay_bias);
    rate_bias_ = read(update_.rate_bias);
    lean_bias_ = read(update_.lean_bias);
    rate_share_ = read(update_.rate_share);
    removal_scale_ = read(update_.removal_scale);
    bonus_ = read(update_.bonus);
    gain_ = read(update_.gain);
    bias_ = read(update_.bias);
  }

  OUTBOARD_DEVICE Token read_token(int index) const {
    const auto read = [&](const float* data) { return load<Two>(data + element(index)); };
    return {read(update_.receptance),  read(update_.decay), read(update_.key),
            read(update_.value),       read(update_.rate),  read(update_.gate),
            read(update_.first_value), read(update_.lean)};
  }

  OUTBOARD_DEVICE Rest prepare(Token token, Handover& to) const {
    Two removal;
    Two match;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float& key = token.key.at[i];
      token.decay.at[i] =
          __expf(update_.decay_scale * quick_logistic(token.decay.at[i] + decay_bias_.at[i]));
      token.rate.at[i] = quick_logistic(token.rate.at[i] + rate_bias_.at[i]);
      token.value.at[i] += (token.first_value.at[i] - token.value.at[i]) *
                           quick_logistic(token.lean.at[i] + lean_bias_.at[i]);
      removal.at[i] = key * removal_scale_.at[i];
      const float share = key * rate_share_.at[i];
      key += fmaf(token.rate.at[i], share, -share);
      match.at[i] = key * token.receptance.at[i] * bonus_.at[i];
    }
    const float squares =
        sum_over_head(removal.at[0] * removal.at[0], removal.at[1] * removal.at[1]);
    const float total_match = sum_over_head(match.at[0], match.at[1]);
    const float shortening = fminf(rsqrtf(squares), __fdividef(1, update_.length_epsilon));
    Two replacement;
    Rest rest{.gate = token.gate};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      removal.at[i] *= shortening;
      replacement.at[i] = -removal.at[i] * token.rate.at[i];
      rest.addend.at[i] = fmaf(token.value.at[i], total_match, bias_.at[i]);
    }
    const int place = 2 * team_lane();
    store(to.receptance + place, token.receptance);
    store(to.decay + place, token.decay);
    store(to.key + place, token.key);
    store(to.value + place, token.value);
    store(to.removal + place, removal);
    store(to.replacement + place, replacement);
    return rest;
  }

  static OUTBOARD_DEVICE Two y_in(const Handover& from) {
    return load<Two>(from.y + 2 * team_lane());
  }
  OUTBOARD_DEVICE float* output(int index) const { return update_.output + element(index); }

  OUTBOARD_DEVICE void finish(int index, Two y, const Rest& rest) const {
    const float mean = sum_over_head(y.at[0], y.at[1]) / kHead;
#pragma unroll
    for (float& value : y.at) value -= mean;
    const float variance = sum_over_head(y.at[0] * y.at[0], y.at[1] * y.at[1]) / kHead;
    const float factor = rsqrtf(variance + update_.norm_epsilon);
#pragma unroll
    for (int i = 0; i < 2; ++i)
      y.at[i] = fmaf(y.at[i] * factor, gain_.at[i], rest.addend.at[i]) * rest.gate.at[i];
    store(output(index), y);
  }

 private:
  OUTBOARD_DEVICE int64_t element(int token) const {
    return first_element_ + int64_t{token} * (update_.heads * kHead);
  }

  const HeadUpdate& update_;
  int channel_;
  int64_t first_element_;
  Two decay_bias_{};
  Two rate_bias_{};
  Two lean_bias_{};
  Two rate_share_{};
  Two removal_scale_{};
  Two bonus_{};
  Two gain_{};
  Two bias_{};
};

// One keeper's part of the state: runs of four columns in neighbouring rows. Neighbouring lanes
// have the same columns, since shared memory serves those twice as fast.
class KeptState {
 public:
  /// `team` counts the keepers' teams of the whole head.
  OUTBOARD_DEVICE explicit KeptState(int team)
      : first_row_((team * kAlikeLanes + team_lane() % kAlikeLanes) * kKeptRows) {}

  OUTBOARD_DEVICE void read(const float* state) {
    for_each_run([&](int row, int run) { runs_[row][run] = load<Four>(state + place(row, run)); });
  }
  OUTBOARD_DEVICE void write(float* state) const {
    for_each_run([&](int row, int run) { store(state + place(row, run), runs_[row][run]); });
  }

  /// Returns the element of y that `hand_over` takes.
  OUTBOARD_DEVICE float advance(const Handover& token) {
    Rows recalled = times(token.removal);
#pragma unroll
    for (float& sum : recalled.at) sum = sum_over_row(sum, kTeamWidth);
    const auto value = load<Rows>(token.value + first_row_);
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
    // Each half of the team adds up one of the two rows.
    const Rows parts = times(token.receptance);
    const bool lower = own_row() == 1;
    const float y = (lower ? parts.at[1] : parts.at[0]) +
                    shuffle_xor(lower ? parts.at[0] : parts.at[1], kTeamWidth / 2);
    return sum_over_row(y, kTeamWidth / 2);
  }

  OUTBOARD_DEVICE void hand_over(float y, Handover& token) const {
    if (team_lane() % (kTeamWidth / 2) < kAlikeLanes) token.y[first_row_ + own_row()] = y;
  }

 private:
  using Rows = Neighbours<kKeptRows>;
  static constexpr int kAlikeLanes = kTeamWidth / kRowLanes;

  static OUTBOARD_DEVICE float sum_over_row(float sum, int lanes) {
#pragma unroll
    for (int distance = kAlikeLanes; distance < lanes; distance *= 2)
      sum += shuffle_xor(sum, distance);
    return sum;
  }

  static OUTBOARD_DEVICE int own_row() { return team_lane() / (kTeamWidth / 2); }
  static OUTBOARD_DEVICE int column(int run) {
    return 4 * (run * kRowLanes + team_lane() / kAlikeLanes);
  }
  OUTBOARD_DEVICE int place(int row, int run) const {
    return (first_row_ + row) * kHead + column(run);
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
    return sums;
  }

  int first_row_;
  Four runs_[kKeptRows][kKeptFours]{};
};

}  // namespace outboard::gpu
