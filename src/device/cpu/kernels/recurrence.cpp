// A task takes a few rows of one head's state through all the tokens, and keeps them in its cache.
#include "device/shared/recurrence.h"

#include <atomic>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/row_access.h"
#include "graph/scalar_math.h"

namespace outboard::cpu {
namespace {

// Vectors are padded with zeros to a multiple of this, so that the compiler vectorises every loop.
constexpr int kStateLanes = 8;
constexpr int kStateRows = 16;
using StateRow = std::array<float, kMaxStateColumns>;

// Every recurrence is, for each row s with its value v:
//
//     y0 = s . before;  s = s * decay + y0 * recall + gain * v * k;  y = s . q
//
// except that with a bonus, which then stands in `before`, y is taken ahead of the update.
struct Coefficients {
  StateRow q{};
  StateRow k{};
  StateRow decay{};
  StateRow before{};
  StateRow recall{};
  float gain = 1;
};

class RecurrenceKernel final : public Kernel {
 public:
  RecurrenceKernel(const Machine& machine, const Call& call)
      : machine_(machine),
        op_(call.op),
        call_(recurrence_of(call)),
        columns_(static_cast<int>(call_.k.columns())),
        padded_(round_up(columns_, kStateLanes)) {}

  bool run(std::byte* /*work*/) const override {
    const Shape& shape = call_.v.shape;
    const int64_t bands = divide_up(shape[0], kStateRows);
    std::atomic<bool> in_range = true;
    for_each_item(
        machine_, bands * shape[1] * shape[3], shape[2] * kStateRows * columns_,
        [&](int64_t item, int /*thread*/) {
          const int64_t first = item % bands * kStateRows;
          const auto head = static_cast<int>(item / bands % shape[1]);
          const auto sequence = static_cast<int>(item / bands / shape[1]);
          if (!follow({first, std::min<int64_t>(kStateRows, shape[0] - first)}, head, sequence))
            in_range = false;
        });
    return in_range;
  }

 private:
  bool follow(Piece rows, int head, int sequence) const {
    std::array<StateRow, kStateRows> state{};
    const int start = call_.first_state(sequence);
    for (int64_t row = 0; start >= 0 && row < rows.count; ++row) {
      const std::byte* from = call_.before.row(rows.first + row, head, start);
      for (int i = 0; i < columns_; ++i)
        state[row][i] = load<float>(from + i * call_.before.strides[0]);
    }
    Coefficients step;
    const int64_t tokens = call_.v.shape[2];
    for (int64_t token = 0; token < tokens; ++token) {
      const RowIndex at{head, token, sequence};
      read_token(at, step);
      const int64_t age = tokens - 1 - token;
      for (int64_t row = 0; row < rows.count; ++row) {
        const int64_t offset = (rows.first + row) * 4;
        const float y = advance(step, state[row], load<float>(row_at(call_.v, at) + offset));
        store(row_at(call_.y, at) + offset, y * call_.parameters.scale);
        if (age >= call_.parameters.snapshots) continue;
        std::byte* to = call_.after.row(rows.first + row, head, age * call_.v.shape[3] + sequence);
        for (int i = 0; i < columns_; ++i) store(to + i * call_.after.strides[0], state[row][i]);
      }
    }
    return start >= 0;
  }

  void read_vector(const Tensor& tensor, RowIndex at, StateRow& to) const {
    std::memcpy(to.data(), row_at(tensor, at), tensor.columns() * sizeof(float));
  }

  void read_token(RowIndex at, Coefficients& step) const {
    const RowIndex key_at{call_.key_head(static_cast<int>(at.i1)), at.i2, at.i3};
    read_vector(call_.q, key_at, step.q);
    read_vector(call_.k, key_at, step.k);
    read_vector(call_.decay, at, step.decay);
    if (op_ == Op::wkv7) read_vector(call_.last, at, step.recall);
    if (op_ == Op::wkv7 || op_ == Op::linear_attention) {
      if (call_.extra) read_vector(call_.extra, at, step.before);
      return;
    }
    step.gain = load<float>(row_at(call_.extra, at));
    if (op_ == Op::selective_scan) step.gain = softplus(step.gain);
    const float time = op_ == Op::selective_scan ? step.gain : 1;
    for (int i = 0; i < columns_; ++i)
      step.decay[i] = i < call_.decay.columns() ? std::exp(time * step.decay[i]) : step.decay[0];
    if (op_ != Op::delta_rule) return;
    for (int i = 0; i < columns_; ++i) {
      step.before[i] = step.decay[i] * step.k[i];
      step.recall[i] = -step.gain * step.k[i];
    }
  }

  template <typename Term>
  float sum_of(const Term& term) const {
    std::array<float, kStateLanes> sums{};
    for (int first = 0; first < padded_; first += kStateLanes) {
      for (int i = 0; i < kStateLanes; ++i) sums[i] += term(first + i);
    }
    return sums[0] + sums[4] + (sums[1] + sums[5]) + (sums[2] + sums[6] + (sums[3] + sums[7]));
  }

  float advance(const Coefficients& __restrict step, StateRow& __restrict s, float v) const {
    const bool recalls = op_ == Op::wkv7 || op_ == Op::delta_rule;
    const bool has_bonus = op_ == Op::linear_attention && call_.extra;
    const float recalled = recalls ? sum_of([&](int i) { return s[i] * step.before[i]; }) : 0;
    const float early =
        has_bonus
            ? sum_of([&](int i) { return (s[i] + v * step.before[i] * step.k[i]) * step.q[i]; })
            : 0;
    const float written = step.gain * v;
    for (int first = 0; first < padded_; first += kStateLanes) {
      for (int i = first; i < first + kStateLanes; ++i)
        s[i] = s[i] * step.decay[i] + recalled * step.recall[i] + written * step.k[i];
    }
    return has_bonus ? early : sum_of([&](int i) { return s[i] * step.q[i]; });
  }

  Machine machine_;
  Op op_;
  Recurrence call_;
  int columns_;
  int padded_;
};

}  // namespace

std::unique_ptr<Kernel> make_recurrence(const Machine& machine, const Call& call) {
  return std::make_unique<RecurrenceKernel>(machine, call);
}

}  // namespace outboard::cpu
