// A task takes a few rows of one head's state through all the tokens, and keeps them in its cache.
#include "device/shared/recurrence.h"

#include <atomic>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/row_access.h"
#include "graph/scalar_math.h"

namespace outboard::cpu {
namespace {

// Vectors are padded with zeros to a multiple of this: two of the quads that every processor has.
constexpr int kStateLanes = 8;
constexpr int kStateRows = 16;
using StateRow = std::array<float, kMaxStateColumns>;
using StateQuad = float __attribute__((vector_size(16)));

StateQuad quad_at(const StateRow& row, int first) { return load<StateQuad>(&row[first]); }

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
        before_(machine, call_.before),
        after_(machine, call_.after),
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
      before_.decode(call_.before.row(rows.first + row, head, start), {0, columns_},
                     state[row].data());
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
        after_.write(state[row].data(), to, {0, columns_});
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
    StateQuad even{};
    StateQuad odd{};
    for (int i = 0; i < padded_; i += kStateLanes) {
      even += term(i);
      odd += term(i + 4);
    }
    const StateQuad sums = even + odd;
    return sums[0] + sums[1] + (sums[2] + sums[3]);
  }

  float advance(const Coefficients& step, StateRow& s, float v) const {
    const auto dot = [&](const StateRow& vector) {
      return sum_of([&](int i) { return quad_at(s, i) * quad_at(vector, i); });
    };
    const auto bonus = [&](int i) {
      return quad_at(step.before, i) * quad_at(step.k, i) * quad_at(step.q, i);
    };
    const bool has_bonus = op_ == Op::linear_attention && call_.extra;
    const float early = has_bonus ? dot(step.q) + v * sum_of(bonus) : 0;
    const float recalled = op_ == Op::wkv7 || op_ == Op::delta_rule ? dot(step.before) : 0;
    const float written = step.gain * v;
    const float late = sum_of([&](int i) {
      const StateQuad updated = quad_at(s, i) * quad_at(step.decay, i) +
                                recalled * quad_at(step.recall, i) + written * quad_at(step.k, i);
      store(&s[i], updated);
      return updated * quad_at(step.q, i);
    });
    return has_bonus ? early : late;
  }

  Machine machine_;
  Op op_;
  Recurrence call_;
  RowAccess before_;
  RowAccess after_;
  int columns_;
  int padded_;
};

}  // namespace

std::unique_ptr<Kernel> make_recurrence(const Machine& machine, const Call& call) {
  return std::make_unique<RecurrenceKernel>(machine, call);
}

}  // namespace outboard::cpu
