// Operations that need a whole row at a time.
#include <cmath>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/scoring.h"
#include "device/cpu/kernels/work_layout.h"
#include "graph/scalar_math.h"

namespace outboard::cpu {
namespace {

// Hands each row to `transform` as an array of floats.
class RowKernel : public Kernel {
 public:
  RowKernel(const Machine& machine, const Call& call)
      : machine_(machine),
        call_(call),
        input_(machine, call.inputs[0]),
        result_(machine, call.output) {
    if (input_.is_float_array() && result_.is_float_array()) return;
    buffer_ = layout_.add<float>(call.output.columns(), machine.pool->threads());
  }

  uint64_t work_bytes() const override { return layout_.bytes(); }

 protected:
  // Calls `transform(x, to)`, where `to` may be x.
  template <typename Transform>
  void transform_row(RowIndex at, std::byte* work, int thread, const Transform& transform) const {
    const Piece whole{0, call_.output.columns()};
    float* buffer = buffer_.in(work, thread);
    std::byte* destination = row_at(call_.output, at);
    float* to = result_.place(destination, whole, buffer);
    transform(input_.read(row_at(call_.inputs[0], at), whole, buffer), to);
    result_.write(to, destination, whole);
  }

  template <typename Transform>
  void transform_rows(std::byte* work, const Transform& transform) const {
    for_each_item(
        machine_, call_.output.rows(), call_.output.columns(), [&](int64_t row, int thread) {
          const RowIndex at = row_index(call_.output, row);
          transform_row(at, work, thread, [&](const float* x, float* to) { transform(at, x, to); });
        });
  }

  const Machine& machine() const { return machine_; }
  const Call& call() const { return call_; }
  WorkLayout& layout() { return layout_; }

 private:
  Machine machine_;
  const Call& call_;
  RowAccess input_;
  RowAccess result_;
  WorkLayout layout_;
  WorkArray<float> buffer_;
};

class Norm final : public RowKernel {
 public:
  using RowKernel::RowKernel;

  bool run(std::byte* work) const override {
    const simd::RowRoutines& simd = machine().simd->rows;
    const int64_t count = call().output.columns();
    const double epsilon = call().parameters.as<NormParameters>().epsilon;
    // Adding the pieces in double keeps long rows accurate.
    const auto mean_of = [&](const auto& sum_piece) {
      double sum = 0;
      for_each_piece(count, [&](Piece piece) { sum += sum_piece(piece); });
      return sum / static_cast<double>(count);
    };
    transform_rows(work, [&](RowIndex /*at*/, const float* x, float* to) {
      float mean = 0;
      if (call().op == Op::layer_norm) {
        mean = static_cast<float>(
            mean_of([&](Piece piece) { return simd.sum(x + piece.first, piece.count); }));
      }
      const double variance = mean_of(
          [&](Piece piece) { return simd.squared_distance(x + piece.first, piece.count, mean); });
      const double divisor =
          call().op == Op::l2_norm
              ? std::max(std::sqrt(variance * static_cast<double>(count)), epsilon)
              : std::sqrt(variance + epsilon);
      simd.rescale(x, count, mean, static_cast<float>(1 / divisor), 0, to);
    });
    return true;
  }
};

class Softmax final : public RowKernel {
 public:
  Softmax(const Machine& machine, const Call& call)
      : RowKernel(machine, call), scoring_(machine, call, 1) {}

  bool run(std::byte* work) const override {
    const simd::RowRoutines& simd = machine().simd->rows;
    const int64_t count = call().output.columns();
    transform_rows(work, [&](RowIndex at, const float* x, float* to) {
      float peak = kNoPeak;
      for_each_piece(count, [&](Piece piece) {
        PieceBuffer scores;  // The result may be the mask itself.
        scoring_.scale(x + piece.first, piece.count, scores.data());
        if (scoring_.has_mask()) {
          PieceBuffer mask;
          scoring_.decode_mask(at, piece, mask.data());
          simd.add_mask(scores.data(), mask.data(), piece.count, scoring_.slope(at.i2));
        }
        peak = simd.maximum(scores.data(), piece.count, peak);
        std::copy_n(scores.data(), piece.count, to + piece.first);
      });
      double total = 0;
      for_each_piece(count, [&](Piece piece) {
        total += simd.exponentiate(to + piece.first, piece.count, peak);
      });
      simd.rescale(to, count, 0, scoring_.normaliser(at.i2, peak, static_cast<float>(total)), 0,
                   to);
    });
    return true;
  }

 private:
  Scoring scoring_;
};

// A token's heads share its sines and cosines. Angles are in double, since in float those of late
// positions are wrong by a hundredth of a radian.
class Rope final : public RowKernel {
 public:
  Rope(const Machine& machine, const Call& call)
      : RowKernel(machine, call),
        rope_(call.parameters.as<RopeParameters>()),
        pairs_(rope_.rotated / 2),
        frequencies_(layout().add<double>(pairs_)),
        turns_(layout().add<Turn>(pairs_, machine.pool->threads())) {}

  bool run(std::byte* work) const override {
    const Shape& shape = call().output.shape;
    double* frequencies = frequencies_.in(work);
    find_frequencies(frequencies);
    constexpr int64_t kCostOfTurn = 64;  // In elements.
    const int64_t cost = shape[0] * shape[1] + pairs_ * kCostOfTurn;
    for_each_item(machine(), shape[2] * shape[3], cost, [&](int64_t item, int thread) {
      const int64_t token = item % shape[2];
      Turn* turns = turns_.in(work, thread);
      for (int64_t pair = 0; pair < pairs_; ++pair) {
        const std::byte* positions =
            call().inputs[1].row(rope_pair(rope_, static_cast<int>(pair)).axis, 0, 0);
        const double angle = load<int32_t>(positions + token * sizeof(int32_t)) * frequencies[pair];
        turns[pair] = {static_cast<float>(std::cos(angle) * rope_.magnitude),
                       static_cast<float>(std::sin(angle) * rope_.magnitude)};
      }
      for (int64_t head = 0; head < shape[1]; ++head) {
        transform_row({head, token, item / shape[2]}, work, thread,
                      [&](const float* x, float* to) { rotate(x, turns, to); });
      }
    });
    return true;
  }

 private:
  struct Turn {
    float cosine;
    float sine;
  };

  void find_frequencies(double* frequencies) const {
    const Tensor& divisors = call().inputs[2];
    const double ratio = std::pow(rope_.base, -2.0 / rope_.rotated);
    const double ramp_length = std::max(0.001F, rope_.ramp_end - rope_.ramp_begin);
    const double first = rope_.sense == RopeSense::forward ? 1 : -1;
    double plain = first;
    for (int64_t pair = 0; pair < pairs_; ++pair, plain *= ratio) {
      if (rope_pair(rope_, static_cast<int>(pair)).rank == 0) plain = first;
      const double ramp = (static_cast<double>(pair) - rope_.ramp_begin) / ramp_length;
      const double mix = (1 - std::clamp(ramp, 0.0, 1.0)) * rope_.extrapolation;
      const float divisor = divisors ? load<float>(divisors.data + pair * sizeof(float)) : 1;
      frequencies[pair] = plain / divisor * (rope_.frequency_scale * (1 - mix) + mix);
    }
  }

  void rotate(const float* x, const Turn* turns, float* to) const {
    const bool adjacent = rope_.pairs == RopePairs::adjacent;
    const int64_t step = adjacent ? 2 : 1;
    const int64_t partner = adjacent ? 1 : pairs_;
    for (int64_t pair = 0; pair < pairs_; ++pair) {
      const auto [cosine, sine] = turns[pair];
      const float real = x[pair * step];
      const float imaginary = x[pair * step + partner];
      to[pair * step] = real * cosine - imaginary * sine;
      to[pair * step + partner] = real * sine + imaginary * cosine;
    }
    if (to != x) std::copy(x + rope_.rotated, x + call().output.columns(), to + rope_.rotated);
  }

  RopeParameters rope_;
  int64_t pairs_;
  WorkArray<double> frequencies_;
  WorkArray<Turn> turns_;
};

}  // namespace

std::unique_ptr<Kernel> make_norm(const Machine& machine, const Call& call) {
  return std::make_unique<Norm>(machine, call);
}

std::unique_ptr<Kernel> make_softmax(const Machine& machine, const Call& call) {
  return std::make_unique<Softmax>(machine, call);
}

std::unique_ptr<Kernel> make_rope(const Machine& machine, const Call& call) {
  return std::make_unique<Rope>(machine, call);
}

}  // namespace outboard::cpu
