// Operations on elements and on rows.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/rules/rules.h"

namespace outboard::rules {
namespace {

void check_sections(const RopeParameters& rope) {
  require_known(rope.axes, RopeAxes::interleaved, "kind of positions");
  const int64_t total = std::accumulate(rope.sections.begin(), rope.sections.end(), int64_t{0});
  const bool several = rope.axes != RopeAxes::one;
  require(std::ranges::min(rope.sections) >= 0 && total <= kMaxExtent && (total > 0) == several,
          "sections go with several positions, and are not negative");
  require(!several || rope.pairs == RopePairs::halves, "several positions need pairs of halves");
}

}  // namespace

Shape same_shape(const Signature& signature) { return float_input(signature, 0).shape; }

Shape binary(const Signature& signature) {
  const Layout& left = float_input(signature, 0);
  const Layout& right = float_input(signature, 1);
  if (left.empty()) return left.shape;
  Shape shape = left.shape;
  for (int axis = 0; axis < kRank; ++axis) {
    if (shape[axis] == 1) shape[axis] = right.shape[axis];
  }
  require_shapes(std::ranges::equal(right.shape, shape, divides),
                 "the second input does not repeat over the first", left, right);
  return shape;
}

Shape unary(const Signature& signature) {
  const auto function = signature.parameters.as<FunctionParameters>().function;
  require(static_cast<uint32_t>(function) < kFunctionCount, "unknown function {}",
          static_cast<uint32_t>(function));
  return same_shape(signature);
}

Shape gated_clamped(const Signature& signature) {
  const Layout& gate = float_input(signature, 0);
  const Layout& up = float_input(signature, 1);
  require_shapes(gate.shape == up.shape, "shapes differ", gate, up);
  return gate.shape;
}

Shape gated(const Signature& signature) {
  gated_clamped(signature);
  return unary(signature);
}

Shape norm(const Signature& signature) {
  const float epsilon = signature.parameters.as<NormParameters>().epsilon;
  require(epsilon >= 0, "epsilon is {}", epsilon);
  return same_shape(signature);
}

void check_scoring(const Signature& signature, const Shape& scores, int mask_index) {
  const auto parameters = signature.parameters.as<SoftmaxParameters>();
  require(std::isfinite(parameters.scale) && parameters.max_bias >= 0 && parameters.soft_cap >= 0,
          "the scale must be finite, and bias and soft cap not negative");
  require_known(parameters.visible, Visible::causal, "kind of visibility");
  require(parameters.past == 0 || parameters.visible == Visible::causal,
          "a past of {} goes only with causal visibility", parameters.past);
  if (const Layout* mask = signature.inputs[mask_index]) {
    require_type(is_float(mask->type), "the mask", *mask);
    require_shapes(mask->shape[0] == scores[0] &&
                       (mask->shape[1] >= scores[1] || mask->shape[1] == 1) &&
                       divides(mask->shape[2], scores[2]) && divides(mask->shape[3], scores[3]),
                   "the mask does not cover the scores", *mask, Layout{Type::f32, scores});
  }
  if (const Layout* sinks = signature.inputs[mask_index + 1]) {
    require_f32_vector(*sinks, "sinks", scores[2]);
  }
}

Shape softmax(const Signature& signature) {
  const Shape shape = same_shape(signature);
  check_scoring(signature, shape, 1);
  return shape;
}

Shape rope(const Signature& signature) {
  const Layout& x = float_input(signature, 0);
  const Layout& positions = *signature.inputs[1];
  const auto rope = signature.parameters.as<RopeParameters>();
  require_known(rope.pairs, RopePairs::halves, "pairing");
  require_known(rope.sense, RopeSense::backward, "sense");
  check_sections(rope);
  require(rope.rotated > 0 && rope.rotated % 2 == 0 && rope.rotated <= x.shape[0] &&
              x.shape[0] % 2 == 0,
          "cannot rotate {} of {} elements in pairs", rope.rotated, x.shape[0]);
  require(rope.base > 0, "the base is {}", rope.base);
  require_type(positions.type == Type::i32, "positions", positions);
  require_shapes(positions.shape == Shape{x.shape[2], rope.axes == RopeAxes::one ? 1 : 4, 1, 1} &&
                     positions.is_dense(),
                 "each token needs a position", x, positions);
  if (const Layout* divisors = signature.inputs[2]) {
    require_f32_vector(*divisors, "frequency divisors", rope.rotated / 2);
  }
  return x.shape;
}

Shape reduce(const Signature& signature) {
  const Layout& x = float_input(signature, 0);
  require_known(signature.parameters.as<ReduceParameters>().reduction, Reduction::minimum_or_nan,
                "reduction");
  require(x.columns() > 0, "there is nothing to reduce");
  return {1, x.shape[1], x.shape[2], x.shape[3]};
}

Shape argsort(const Signature& signature) {
  const Layout& x = *signature.inputs[0];
  const auto [order, count] = signature.parameters.as<SortParameters>();
  require_type(is_float(x.type), "an input", x);
  require_known(order, Order::nan_then_descending, "order");
  require(count >= 0 && count <= x.columns(), "cannot take {} of {} elements", count, x.columns());
  if (const Layout* columns = signature.output)
    require_type(columns->type == Type::i32, "the result", *columns);
  return {count, x.shape[1], x.shape[2], x.shape[3]};
}

}  // namespace outboard::rules
