#include <cmath>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/row_access.h"
#include "graph/scalar_math.h"

namespace outboard::cpu {
namespace {

class Elementwise final : public Kernel {
 public:
  Elementwise(const Machine& machine, const Call& call)
      : machine_(machine),
        call_(call),
        first_(machine, call.inputs[0]),
        second_(machine, call.inputs[1]),
        result_(machine, call.output) {}

  bool run(std::byte* /*work*/) const override {
    for_each_row_piece(machine_, call_.output, [&](int64_t row, Piece piece) {
      const RowIndex at = row_index(call_.output, row);
      PieceBuffer first;
      PieceBuffer second;
      const float* x = read_repeating(0, at, piece, first.data());
      const float* y = call_.inputs[1] ? read_repeating(1, at, piece, second.data()) : nullptr;
      std::byte* destination = row_at(call_.output, at);
      float* to = result_.place(destination, piece, first.data());
      compute(x, y, piece.count, first.data(), to);
      result_.write(to, destination, piece);
    });
    return true;
  }

 private:
  const float* read_repeating(int input, RowIndex at, Piece piece, float* buffer) const {
    const RowAccess& access = input == 0 ? first_ : second_;
    std::byte* row = wrapped_row(call_.inputs[input], at);
    const int64_t period = call_.inputs[input].columns();
    const int64_t start = piece.first % period;
    if (start + piece.count <= period) return access.read(row, {start, piece.count}, buffer);
    const int64_t tail = period - start;
    const int64_t once = std::min(period, piece.count);
    access.decode(row, {start, tail}, buffer);
    access.decode(row, {0, once - tail}, buffer + tail);
    for (int64_t done = once; done < piece.count; done *= 2) {
      std::copy_n(buffer, std::min(done, piece.count - done), buffer + done);
    }
    return buffer;
  }

  void compute(const float* x, const float* y, int64_t count, float* spare, float* to) const {
    const simd::RowRoutines& simd = machine_.simd->rows;
    const Parameters& parameters = call_.parameters;
    switch (call_.op) {
      case Op::scale: {
        const auto scale = parameters.as<ScaleParameters>();
        simd.rescale(x, count, 0, scale.factor, scale.bias, to);
        break;
      }
      case Op::clamp: {
        const auto clamp = parameters.as<ClampParameters>();
        for (int64_t i = 0; i < count; ++i)
          to[i] = std::fmax(std::fmin(x[i], clamp.most), clamp.least);
        break;
      }
      case Op::unary: simd.apply(parameters.as<FunctionParameters>().function, x, count, to); break;
      case Op::gated:  // `to` may be y.
        simd.apply(parameters.as<FunctionParameters>().function, x, count, spare);
        simd.combine(Op::multiply, spare, y, count, to);
        break;
      case Op::gated_clamped: {
        const auto clamped = parameters.as<ClampedGateParameters>();
        for (int64_t i = 0; i < count; ++i) to[i] = clamped_gate(clamped, x[i], y[i]);
        break;
      }
      case Op::maximum:
        for (int64_t i = 0; i < count; ++i) to[i] = std::fmax(x[i], y[i]);
        break;
      case Op::minimum:
        for (int64_t i = 0; i < count; ++i) to[i] = std::fmin(x[i], y[i]);
        break;
      case Op::maximum_or_nan:
        std::transform(x, x + count, y, to, [](float a, float b) { return maximum_or_nan(a, b); });
        break;
      case Op::minimum_or_nan:
        std::transform(x, x + count, y, to, [](float a, float b) { return minimum_or_nan(a, b); });
        break;
      case Op::power:
        for (int64_t i = 0; i < count; ++i) to[i] = std::pow(x[i], y[i]);
        break;
      default: simd.combine(call_.op, x, y, count, to);
    }
  }

  Machine machine_;
  const Call& call_;
  RowAccess first_;
  RowAccess second_;
  RowAccess result_;
};

}  // namespace

std::unique_ptr<Kernel> make_elementwise(const Machine& machine, const Call& call) {
  return std::make_unique<Elementwise>(machine, call);
}

}  // namespace outboard::cpu
