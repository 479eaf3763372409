// A chain on dense tensors, at the speed of a copy. A thread holds 16 values, so interpreting an
// instruction costs little beside carrying it out.
#pragma once

#include <optional>

#include "device/gpu/kernels/divisor.cuh"
#include "device/gpu/kernels/elementwise.h"
#include "device/gpu/kernels/quads.cuh"
#include "graph/scalar_math.h"

namespace outboard::gpu {

OUTBOARD_DEVICE float apply_operation(Op op, Function function, std::array<float, 3> constants,
                                      float x, float y) {
  switch (op) {
    case Op::add: return x + y;
    case Op::subtract: return x - y;
    case Op::multiply: return x * y;
    case Op::divide: return x / y;
    case Op::maximum: return fmaxf(x, y);
    case Op::minimum: return fminf(x, y);
    case Op::maximum_or_nan: return maximum_or_nan(x, y);
    case Op::minimum_or_nan: return minimum_or_nan(x, y);
    case Op::power: return powf(x, y);
    case Op::scale: return fmaf(x, constants[0], constants[1]);
    case Op::clamp: return fmaxf(fminf(x, constants[1]), constants[0]);
    case Op::gated_clamped: return clamped_gate({constants[0], constants[1], constants[2]}, x, y);
    default: return evaluate(function, x) * (op == Op::gated ? y : 1);
  }
}

namespace stream {

inline constexpr int kThreads = 256;
inline constexpr int kQuads = 4;  // For each thread.
using Values = Quads<kQuads>;

/// A dense tensor that spans some neighbouring dimensions of the result, and repeats in the rest.
struct Source {
  enum class Kind : uint8_t {
    absent,
    whole,
    tiled,   ///< Quad q of the result has quad q % period.
    spread,  ///< Quad q has element q / run % period, four times.
  };

  const std::byte* data = nullptr;
  Type type = Type::f32;
  Kind kind = Kind::absent;
  Divisor run{};
  Divisor period{};
};

struct Step {
  Op op;
  bool operand_first;
  Function function;
  std::array<float, 3> constants;
  Source operand;
};

struct Chain {
  Source input;
  std::byte* output;
  Type output_type;
  uint32_t quads;
  int length = 0;
  std::array<Step, 2 * size_t{ElementwiseChain::kMaxLength}> steps;  ///< A gate may take two.
};

inline std::optional<Source> source_of(const Tensor& tensor, const Shape& result) {
  if (!tensor) return Source{};
  int64_t run = 1;
  int axis = 0;
  for (; axis < kRank && tensor.shape[axis] == 1; ++axis) run *= result[axis];
  // The last dimension that it spans may itself repeat.
  while (axis < kRank && tensor.shape[axis] == result[axis]) ++axis;
  for (++axis; axis < kRank; ++axis) {
    if (tensor.shape[axis] != 1) return std::nullopt;
  }
  const int64_t count = tensor.elements();
  if (!tensor.is_dense() || count > INT32_MAX) return std::nullopt;
  const auto source = [&](Source::Kind kind, int64_t quads, int64_t period) {
    return Source{tensor.data, tensor.type, kind, Divisor::of(quads), Divisor::of(period)};
  };
  if (count == 1) return source(Source::Kind::spread, 1, 1);
  if (run % 4 == 0) return source(Source::Kind::spread, run / 4, count);
  if (run > 1 || reinterpret_cast<uintptr_t>(tensor.data) % quad_bytes(tensor.type) != 0)
    return std::nullopt;
  if (tensor.shape == result) return source(Source::Kind::whole, 1, 1);
  if (count % 4 == 0) return source(Source::Kind::tiled, 1, count / 4);
  return std::nullopt;
}

/// For all the whole quads of the result, if every tensor suits.
inline std::optional<Chain> chain_of(const ElementwiseChain& given) {
  const Tensor& output = given.output;
  if (!output.is_dense() || output.elements() < 4 || output.elements() / 4 > INT32_MAX ||
      reinterpret_cast<uintptr_t>(output.data) % quad_bytes(output.type) != 0) {
    return std::nullopt;
  }
  const std::optional<Source> input = source_of(given.input, output.shape);
  if (!input) return std::nullopt;
  Chain chain{*input, output.data, output.type, static_cast<uint32_t>(output.elements() / 4)};
  for (int i = 0; i < given.length; ++i) {
    const auto& [op, operand_first, function, constants, tensor] = given.instructions[i];
    const std::optional<Source> operand = source_of(tensor, output.shape);
    if (!operand) return std::nullopt;
    const bool splits = op == Op::gated && !operand_first;
    if (splits) chain.steps[chain.length++] = {Op::unary, false, function};
    chain.steps[chain.length++] = {splits ? Op::multiply : op, operand_first, function, constants,
                                   *operand};
  }
  return chain;
}

OUTBOARD_DEVICE uint32_t own_quad(int i) {
  return (blockIdx.x * kQuads + i) * kThreads + threadIdx.x;
}

OUTBOARD_DEVICE Values read_source(const Source& source, uint32_t quads) {
  uint32_t numbers[kQuads];
#pragma unroll
  for (int i = 0; i < kQuads; ++i) numbers[i] = min(own_quad(i), quads - 1);
  if (source.kind != Source::Kind::whole) {
#pragma unroll
    for (uint32_t& number : numbers) number = source.period.remainder(source.run.quotient(number));
  }
  Values values;
  if (source.kind != Source::Kind::spread) {
    values.read(source.type, source.data, [&](int i) { return numbers[i]; });
    return values;
  }
  const int64_t bytes = quad_bytes(source.type) / 4;
#pragma unroll
  for (int i = 0; i < kQuads; ++i) {
    const float value = load_float(source.type, source.data + numbers[i] * bytes);
#pragma unroll
    for (int j = 0; j < 4; ++j) values.at[4 * i + j] = value;
  }
  return values;
}

// A copy leaves time for about 35 instructions on each 16-bit element, so these must be short.

OUTBOARD_DEVICE float quick_logistic(float x) { return __fdividef(1, 1 + __expf(-x)); }

/// To within 1e-7, from a minimax fit to the logarithm of the tail, which falls without end.
OUTBOARD_DEVICE float normal_distribution(float x) {
  constexpr float kFit[] = {-8.715798e-7F,   1.57208651e-5F, -7.63002754e-5F,
                            -3.88681656e-4F, 7.36490032e-3F, -5.2679576e-2F,
                            -0.459158063F,   -1.15110958F,   -1};
  float exponent = kFit[0];
#pragma unroll
  for (size_t i = 1; i < std::size(kFit); ++i) exponent = fmaf(exponent, fabsf(x), kFit[i]);
  const float tail = exp2f(exponent);
  return x > 0 ? 1 - tail : tail;
}

// Out of line, or there would be 16 copies of every function.
static __device__ __noinline__ float apply_rare_operation(Op op, Function function,
                                                          std::array<float, 3> constants, float x,
                                                          float y) {
  return apply_operation(op, function, constants, x, y);
}

OUTBOARD_DEVICE void apply_function(Function function, Values& x) {
  switch (function) {
    case Function::abs: x.map([](float v) { return fabsf(v); }); break;
    case Function::negate: x.map([](float v) { return -v; }); break;
    case Function::relu: x.map([](float v) { return v > 0 ? v : 0; }); break;
    case Function::square: x.map([](float v) { return v * v; }); break;
    case Function::sqrt: x.map([](float v) { return sqrtf(v); }); break;
    case Function::exp: x.map([](float v) { return expf(v); }); break;
    case Function::tanh: x.map([](float v) { return tanhf(v); }); break;
    case Function::sigmoid: x.map([](float v) { return quick_logistic(v); }); break;
    case Function::silu: x.map([](float v) { return v * quick_logistic(v); }); break;
    case Function::gelu_erf: x.map([](float v) { return v * normal_distribution(v); }); break;
    case Function::gelu: x.map([](float v) { return v * quick_logistic(gelu_argument(v)); }); break;
    default: x.map([&](float v) { return apply_rare_operation(Op::unary, function, {}, v, 0); });
  }
}

/// Sets `running` to `combination` of it and the operand, in the order that the step says.
template <typename Combine>
OUTBOARD_DEVICE void combine_in_order(const Step& step, Values& running, const Values& operand,
                                      const Combine& combination) {
  Values second = operand;
  if (step.operand_first) {
    second = running;
    running = operand;
  }
  running.combine(second, combination);
}

OUTBOARD_DEVICE void apply_binary(const Step& step, Values& x, const Values& y) {
  switch (step.op) {
    case Op::add: x.combine(y, [](float a, float b) { return a + b; }); break;
    case Op::multiply: x.combine(y, [](float a, float b) { return a * b; }); break;
    case Op::maximum: x.combine(y, [](float a, float b) { return fmaxf(a, b); }); break;
    case Op::minimum: x.combine(y, [](float a, float b) { return fminf(a, b); }); break;
    case Op::maximum_or_nan:
      x.combine(y, [](float a, float b) { return maximum_or_nan(a, b); });
      break;
    case Op::minimum_or_nan:
      x.combine(y, [](float a, float b) { return minimum_or_nan(a, b); });
      break;
    case Op::subtract: combine_in_order(step, x, y, [](float a, float b) { return a - b; }); break;
    case Op::divide: combine_in_order(step, x, y, [](float a, float b) { return a / b; }); break;
    default:
      combine_in_order(step, x, y, [&](float a, float b) {
        return apply_rare_operation(step.op, step.function, step.constants, a, b);
      });
  }
}

OUTBOARD_DEVICE void apply_unary(const Step& step, Values& x) {
  const float first = step.constants[0];
  const float second = step.constants[1];
  if (step.op == Op::scale) {
    x.map([&](float v) { return fmaf(v, first, second); });
  } else if (step.op == Op::clamp) {
    x.map([&](float v) { return fmaxf(fminf(v, second), first); });
  } else {
    apply_function(step.function, x);
  }
}

OUTBOARD_DEVICE void run_chain(const Chain& chain) {
  Values running = read_source(chain.input, chain.quads);
#pragma unroll 1
  for (int i = 0; i < chain.length; ++i) {
    const Step& step = chain.steps[i];
    if (step.operand.kind == Source::Kind::absent) {
      apply_unary(step, running);
    } else {
      apply_binary(step, running, read_source(step.operand, chain.quads));
    }
  }
  running.write(chain.output_type, chain.output, [](int i) { return own_quad(i); }, chain.quads);
}

}  // namespace stream
}  // namespace outboard::gpu
