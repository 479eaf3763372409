// Elementwise operations. Word 0 of UNARY and GLU is the function, which has chosen the rule.
#include <cmath>

#include "ggml_plugin/rules/expansion.h"

namespace outboard::plugin {
namespace {

template <Function function>
void apply_function(Expansion& node) {
  node.finish(Op::unary, {node.source(0)}, Parameters::of(FunctionParameters{function}));
}

// Gate and up are two sources, or the halves of one.
void finish_gate(Expansion& node, Op op, const Parameters& parameters) {
  const View both = node.source(0);
  const bool swapped = node.whole(1) != 0;
  if (const View up = node.optional_source(1)) {
    require_understood(!swapped);
    node.finish(op, {both, up}, parameters);
    return;
  }
  const int64_t half = both.columns() / 2;
  node.finish(op,
              {both.sliced(0, swapped ? half : 0, half), both.sliced(0, swapped ? 0 : half, half)},
              parameters);
}

template <Function function>
void gate_by(Expansion& node) {
  finish_gate(node, Op::gated, Parameters::of(FunctionParameters{function}));
}

void gate_of_gpt_oss(Expansion& node) {
  finish_gate(node, Op::gated_clamped,
              Parameters::of(ClampedGateParameters{node.real(2), node.real(3), 1}));
}

void gate_with_limit(Expansion& node) {
  require_understood(node.whole(2) == 0);
  finish_gate(node, Op::gated_clamped,
              Parameters::of(ClampedGateParameters{.limit = node.real(3)}));
}

void leaky_relu(Expansion& node) {
  const float slope = node.real(0);
  node.finish(slope <= 1 ? Op::maximum : Op::minimum,
              {node.scale(node.source(0), slope), node.source(0)});
}

// beta x + (x > 0 ? rising x^2 : falling (expm1(min(x, limit)) - x))
void xielu(Expansion& node) {
  const View x = node.source(0);
  const float falling = node.real(1);
  const float rising = node.real(2);
  const float beta = node.real(3);
  const View limited =
      node.compute(Op::clamp, {x}, Parameters::of(ClampParameters{-INFINITY, node.real(4)}));
  const View curve = node.compute(Op::subtract, {node.apply(Function::expm1, limited), x});
  const View left = node.compute(
      Op::multiply, {curve, node.scale(node.apply(Function::step, x), -falling, falling)});
  const View right =
      node.compute(Op::multiply, {node.scale(node.apply(Function::relu, x), rising, beta), x});
  node.finish(Op::add, {left, right});
}

// The cosines, then the sines, of each time at frequencies that fall from 1 toward 1 / period.
void embed_times(Expansion& node) {
  const View result = node.result();
  const int64_t half = result.columns() / 2;
  node.write(result.sliced(0, 2 * half, result.columns() % 2), Op::fill, {});
  if (half == 0) return;
  const float step = -std::log(static_cast<float>(node.whole(1))) / static_cast<float>(half);
  const View exponents = node.temporary(Type::f32, result.sliced(0, 0, half).shape);
  node.write(exponents, Op::fill, {}, Parameters::of(FillParameters{0, step}));
  const View angles = node.compute(
      Op::multiply, {node.apply(Function::exp, exponents), node.source(0).transposed()});
  node.write(result.sliced(0, 0, half), Op::unary, {angles},
             Parameters::of(FunctionParameters{Function::cos}));
  node.write(result.sliced(0, half, half), Op::unary, {angles},
             Parameters::of(FunctionParameters{Function::sin}));
}

}  // namespace

std::span<const Rule> element_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"ADD", same_as<Op::add>, 2},
      {"ADD1", same_as<Op::add>, 2},
      {"SUB", same_as<Op::subtract>, 2},
      {"MUL", same_as<Op::multiply>, 2},
      {"DIV", same_as<Op::divide>, 2},
      {"SCALE", same_as<Op::scale, 2>, 1, 2},
      {"CLAMP", same_as<Op::clamp, 2>, 1, 2},
      {"LEAKY_RELU", leaky_relu, 1, 1},
      {"TIMESTEP_EMBEDDING", embed_times, 1, 2},
      {"SQR", apply_function<Function::square>, 1},
      {"SQRT", apply_function<Function::sqrt>, 1},
      {"LOG", apply_function<Function::log>, 1},
      {"SIN", apply_function<Function::sin>, 1},
      {"COS", apply_function<Function::cos>, 1},
      {"ABS", apply_function<Function::abs>, 1, 1},
      {"SGN", apply_function<Function::sign>, 1, 1},
      {"NEG", apply_function<Function::negate>, 1, 1},
      {"STEP", apply_function<Function::step>, 1, 1},
      {"TANH", apply_function<Function::tanh>, 1, 1},
      {"ELU", apply_function<Function::elu>, 1, 1},
      {"RELU", apply_function<Function::relu>, 1, 1},
      {"SIGMOID", apply_function<Function::sigmoid>, 1, 1},
      {"GELU", apply_function<Function::gelu>, 1, 1},
      {"GELU_QUICK", apply_function<Function::gelu_quick>, 1, 1},
      {"GELU_ERF", apply_function<Function::gelu_erf>, 1, 1},
      {"SILU", apply_function<Function::silu>, 1, 1},
      {"EXP", apply_function<Function::exp>, 1, 1},
      {"EXPM1", apply_function<Function::expm1>, 1, 1},
      {"SOFTPLUS", apply_function<Function::softplus>, 1, 1},
      {"HARDSIGMOID", apply_function<Function::hard_sigmoid>, 1, 1},
      {"HARDSWISH", apply_function<Function::hard_swish>, 1, 1},
      {"FLOOR", apply_function<Function::floor>, 1, 1},
      {"CEIL", apply_function<Function::ceil>, 1, 1},
      {"ROUND", apply_function<Function::round>, 1, 1},
      {"TRUNC", apply_function<Function::trunc>, 1, 1},
      {"XIELU", xielu, 1, 5},
      {"REGLU", gate_by<Function::relu>, 2, 2},
      {"GEGLU", gate_by<Function::gelu>, 2, 2},
      {"GEGLU_QUICK", gate_by<Function::gelu_quick>, 2, 2},
      {"GEGLU_ERF", gate_by<Function::gelu_erf>, 2, 2},
      {"SWIGLU", gate_by<Function::silu>, 2, 2},
      {"SWIGLU_OAI", gate_of_gpt_oss, 2, 4},
      {"SWIGLU_CLAMP", gate_with_limit, 2, 4},
  });
  return kRules;
}

}  // namespace outboard::plugin
