#include <algorithm>
#include <cmath>
#include <numbers>

#include "device/cpu/reference/kernels.h"

namespace outboard::cpu::reference {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double apply(Function function, double x) {
  using std::numbers::pi;
  switch (function) {
    case Function::abs: return std::abs(x);
    case Function::sign: return static_cast<int>(x > 0) - static_cast<int>(x < 0);
    case Function::negate: return -x;
    case Function::step: return x > 0 ? 1 : 0;
    case Function::tanh: return std::tanh(x);
    case Function::elu: return x > 0 ? x : std::expm1(x);
    case Function::relu: return x > 0 ? x : 0;
    case Function::sigmoid: return sigmoid(x);
    case Function::gelu:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
    case Function::gelu_quick: return x * sigmoid(1.702 * x);
    case Function::gelu_erf: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Function::silu: return x * sigmoid(x);
    case Function::exp: return std::exp(x);
    case Function::log: return std::log(x);
    case Function::square: return x * x;
    case Function::sqrt: return std::sqrt(x);
    case Function::sin: return std::sin(x);
    case Function::cos: return std::cos(x);
    case Function::expm1: return std::expm1(x);
    case Function::softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case Function::hard_sigmoid: return std::clamp((x + 3) / 6, 0.0, 1.0);
    case Function::hard_swish: return x * std::clamp((x + 3) / 6, 0.0, 1.0);
    case Function::floor: return std::floor(x);
    case Function::ceil: return std::ceil(x);
    case Function::round: return std::round(x);
    case Function::trunc: return std::trunc(x);
    case Function::round_even: return std::nearbyint(x);
    case Function::reciprocal: return 1 / x;
    case Function::rsqrt: return 1 / std::sqrt(x);
    case Function::erf: return std::erf(x);
    case Function::log1p: return std::log1p(x);
  }
  return x;
}

double apply(const Call& call, double x, double y) {
  switch (call.op) {
    case Op::add: return x + y;
    case Op::subtract: return x - y;
    case Op::multiply: return x * y;
    case Op::divide: return x / y;
    case Op::maximum: return std::fmax(x, y);
    case Op::minimum: return std::fmin(x, y);
    case Op::maximum_or_nan: return std::isunordered(x, y) ? NAN : std::fmax(x, y);
    case Op::minimum_or_nan: return std::isunordered(x, y) ? NAN : std::fmin(x, y);
    case Op::power: return std::pow(x, y);
    case Op::gated_clamped: {
      const auto [sharpness, limit, bias] = call.parameters.as<ClampedGateParameters>();
      const double gate = std::fmin(x, limit);
      return gate * sigmoid(sharpness * gate) * (std::fmax(std::fmin(y, limit), -limit) + bias);
    }
    case Op::scale: {
      const auto scale = call.parameters.as<ScaleParameters>();
      return x * scale.factor + scale.bias;
    }
    case Op::clamp: {
      const auto clamp = call.parameters.as<ClampParameters>();
      return std::fmax(std::fmin(x, clamp.most), clamp.least);
    }
    case Op::gated: return apply(call.parameters.as<FunctionParameters>().function, x) * y;
    default: return apply(call.parameters.as<FunctionParameters>().function, x);
  }
}

}  // namespace

void elementwise(const Call& call) {
  for_each_row(call.output, [&](RowIndex at) {
    const std::vector<float> x = read_row(call.inputs[0], at);
    const std::vector<float> y = call.inputs[1] ? read_row(call.inputs[1], at) : std::vector{0.0F};
    std::vector<float> result(call.output.columns());
    for (size_t i = 0; i < result.size(); ++i)
      result[i] = static_cast<float>(apply(call, x[i % x.size()], y[i % y.size()]));
    write_row(call.output, at, result);
  });
}

}  // namespace outboard::cpu::reference
