#include <cmath>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/row_access.h"
#include "graph/scalar_math.h"

namespace outboard::cpu {
namespace {

// Takes a piece of a row through a whole chain while it is in the cache.
class Elementwise final : public Kernel {
 public:
  Elementwise(const Machine& machine, std::span<const Call> chain)
      : machine_(machine), output_(chain.back().output), result_(machine, output_) {
    for (const Call& call : chain)
      links_.push_back({call, {{{machine, call.inputs[0]}, {machine, call.inputs[1]}}}});
  }

  bool run(std::byte* /*work*/) const override {
    for_each_row_piece(machine_, output_, [&](int64_t row, Piece piece) {
      const RowIndex at = row_index(output_, row);
      std::byte* destination = row_at(output_, at);
      PieceBuffer running;
      PieceBuffer other;
      PieceBuffer spare;
      float* to = nullptr;
      for (const Link& link : links_) {
        const auto operand = [&](int input) -> const float* {
          if (input == link.call.chained_input) return running.data();
          if (!link.call.inputs[input]) return nullptr;
          const bool starts_chain = input == 0 && link.call.chained_input == kNotChained;
          return read_repeating(link, input, at, piece, (starts_chain ? running : other).data());
        };
        to = &link == &links_.back() ? result_.place(destination, piece, running.data())
                                     : running.data();
        compute(link.call, operand(0), operand(1), piece.count, spare.data(), to);
      }
      result_.write(to, destination, piece);
    });
    return true;
  }

 private:
  struct Link {
    const Call& call;
    std::array<RowAccess, 2> inputs;
  };

  static const float* read_repeating(const Link& link, int input, RowIndex at, Piece piece,
                                     float* buffer) {
    const RowAccess& access = link.inputs[input];
    std::byte* row = wrapped_row(link.call.inputs[input], at);
    const int64_t period = link.call.inputs[input].columns();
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

  void compute(const Call& call, const float* x, const float* y, int64_t count, float* spare,
               float* to) const {
    const simd::RowRoutines& simd = machine_.simd->rows;
    const Parameters& parameters = call.parameters;
    switch (call.op) {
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
      default: simd.combine(call.op, x, y, count, to);
    }
  }

  Machine machine_;
  const Tensor& output_;
  std::vector<Link> links_;
  RowAccess result_;
};

}  // namespace

std::unique_ptr<Kernel> make_elementwise(const Machine& machine, std::span<const Call> chain) {
  return std::make_unique<Elementwise>(machine, chain);
}

}  // namespace outboard::cpu
