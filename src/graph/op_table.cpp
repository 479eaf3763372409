#include "graph/op_table.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace outboard {
namespace {

bool divides(int64_t part, int64_t whole) { return whole == 0 || (part > 0 && whole % part == 0); }

void require_shapes(bool holds, const char* what, const Layout& first, const Layout& second) {
  if (holds) return;
  fail(ErrorCode::invalid_argument, "{}: {} and {}", what, to_string(first), to_string(second));
}

void require_type(bool holds, const char* role, const Layout& layout) {
  require(holds, "{} cannot be {}", role, type_info(layout.type).name);
}

// The input of an operation that computes on floats and stores floats.
const Layout& float_input(const Signature& signature, int index) {
  const Layout& input = *signature.inputs[index];
  require_type(is_float(input.type), "an input", input);
  if (signature.output != nullptr) {
    require_type(is_float(signature.output->type), "the result", *signature.output);
  }
  return input;
}

void require_f32_result(const Signature& signature) {
  if (signature.output == nullptr) return;
  require_type(signature.output->type == Type::f32, "the result", *signature.output);
}

void require_ids(const Layout& ids) {
  require_type(ids.type == Type::i32 || ids.type == Type::i64, "row ids", ids);
  require(ids.shape[3] == 1, "row ids have at most three dimensions");
}

void require_f32_vector(const Layout& layout, const char* role, int64_t least) {
  require_type(layout.type == Type::f32, role, layout);
  require(layout.rows() == 1 && layout.columns() >= least && layout.has_dense_rows(),
          "{} must be one dense row of at least {} values", role, least);
}

Shape copy_rule(const Signature& signature) {
  const Layout& from = *signature.inputs[0];
  if (signature.output == nullptr) return from.shape;
  const Layout& to = *signature.output;
  require_shapes(from.elements() == to.elements(), "element counts differ", from, to);
  const bool converts = (is_real(from.type) && type_info(to.type).encodable) ||
                        (from.type == Type::f32 && to.type == Type::i32) ||
                        (from.type == Type::i32 && to.type == Type::f32);
  require_shapes(from.type == to.type || converts, "no conversion between the types", from, to);
  return to.shape;
}

Shape get_rows_rule(const Signature& signature) {
  const Layout& table = *signature.inputs[0];
  const Layout& ids = *signature.inputs[1];
  require_ids(ids);
  require_type(is_real(table.type) || table.type == Type::i32, "the table", table);
  require_shapes(ids.shape[1] == table.shape[2] && ids.shape[2] == table.shape[3],
                 "table and ids differ in their batches", table, ids);
  if (const Layout* rows = signature.output) {
    require_type(is_real(table.type) ? is_float(rows->type) : rows->type == Type::i32, "the result",
                 *rows);
  }
  return {table.shape[0], ids.shape[0], ids.shape[1], ids.shape[2]};
}

Shape set_rows_rule(const Signature& signature) {
  require(signature.output != nullptr, "it needs a table to write to");
  const Layout& rows = *signature.inputs[0];
  const Layout& ids = *signature.inputs[1];
  const Layout& table = *signature.output;
  require_ids(ids);
  require_type(is_float(rows.type), "the rows", rows);
  require_type(type_info(table.type).encodable, "the table", table);
  require_shapes(rows.shape[0] == table.shape[0] && rows.shape[2] == table.shape[2] &&
                     rows.shape[3] == table.shape[3] && (rows.empty() || !table.empty()),
                 "rows do not fit the table", rows, table);
  require_shapes(ids.shape[0] == rows.shape[1] && divides(ids.shape[1], rows.shape[2]) &&
                     divides(ids.shape[2], rows.shape[3]),
                 "each row needs an id", rows, ids);
  return table.shape;
}

Shape same_shape_rule(const Signature& signature) { return float_input(signature, 0).shape; }

Shape pad_rule(const Signature& signature) {
  const Layout& x = float_input(signature, 0);
  require(!x.empty(), "there is nothing to pad");
  const auto pad = signature.parameters.as<PadParameters>();
  Shape shape = x.shape;
  for (int axis = 0; axis < kRank; ++axis)
    shape[axis] += int64_t{pad.axes[axis].before} + pad.axes[axis].after;
  return shape;
}

Shape binary_rule(const Signature& signature) {
  const Layout& left = float_input(signature, 0);
  const Layout& right = float_input(signature, 1);
  require_shapes(left.empty() || std::ranges::equal(right.shape, left.shape, divides),
                 "the second input does not repeat over the first", left, right);
  return left.shape;
}

Shape unary_rule(const Signature& signature) {
  const auto function = signature.parameters.as<FunctionParameters>().function;
  require(static_cast<uint32_t>(function) < kFunctionCount, "unknown function {}",
          static_cast<uint32_t>(function));
  return same_shape_rule(signature);
}

Shape gated_rule(const Signature& signature) {
  const Layout& gate = float_input(signature, 0);
  const Layout& up = float_input(signature, 1);
  require_shapes(gate.shape == up.shape, "shapes differ", gate, up);
  return unary_rule(signature);
}

Shape norm_rule(const Signature& signature) {
  const float epsilon = signature.parameters.as<NormParameters>().epsilon;
  require(epsilon >= 0, "epsilon is {}", epsilon);
  return same_shape_rule(signature);
}

// What softmax and attention ask of their last two inputs, for scores of this shape.
void check_scoring(const Signature& signature, const Shape& scores, int mask_index) {
  const auto parameters = signature.parameters.as<SoftmaxParameters>();
  require(std::isfinite(parameters.scale) && parameters.max_bias >= 0 && parameters.soft_cap >= 0,
          "the scale must be finite, and bias and soft cap not negative");
  if (const Layout* mask = signature.inputs[mask_index]) {
    require_type(is_float(mask->type), "the mask", *mask);
    require_shapes(mask->shape[0] == scores[0] && mask->shape[1] >= scores[1] &&
                       divides(mask->shape[2], scores[2]) && divides(mask->shape[3], scores[3]),
                   "the mask does not cover the scores", *mask, Layout{Type::f32, scores});
  }
  if (const Layout* sinks = signature.inputs[mask_index + 1]) {
    require_f32_vector(*sinks, "sinks", scores[2]);
  }
}

Shape softmax_rule(const Signature& signature) {
  const Shape shape = same_shape_rule(signature);
  check_scoring(signature, shape, 1);
  return shape;
}

Shape rope_rule(const Signature& signature) {
  const Layout& x = float_input(signature, 0);
  const Layout& positions = *signature.inputs[1];
  const auto rope = signature.parameters.as<RopeParameters>();
  require(rope.pairs <= RopePairs::halves, "unknown pairing {}", static_cast<uint32_t>(rope.pairs));
  require(rope.rotated > 0 && rope.rotated % 2 == 0 && rope.rotated <= x.shape[0] &&
              x.shape[0] % 2 == 0,
          "cannot rotate {} of {} elements in pairs", rope.rotated, x.shape[0]);
  require(rope.base > 0, "the base is {}", rope.base);
  require_type(positions.type == Type::i32, "positions", positions);
  require_shapes(positions.shape == Shape{x.shape[2], 1, 1, 1} && positions.has_dense_rows(),
                 "each token needs a position", x, positions);
  if (const Layout* divisors = signature.inputs[2]) {
    require_f32_vector(*divisors, "frequency divisors", rope.rotated / 2);
  }
  return x.shape;
}

void require_shared_batches(const Layout& shared, const Layout& users) {
  require_type(is_real(shared.type), "a matrix", shared);
  require_shapes(shared.shape[0] == users.shape[0] && shared.shape[0] > 0,
                 "rows must be equally long, and not empty", shared, users);
  require_shapes(
      divides(shared.shape[2], users.shape[2]) && divides(shared.shape[3], users.shape[3]),
      "batches do not divide", shared, users);
}

Shape matmul_rule(const Signature& signature) {
  const Layout& weights = *signature.inputs[0];
  const Layout& x = float_input(signature, 1);
  require_shared_batches(weights, x);
  require_f32_result(signature);
  return {weights.shape[1], x.shape[1], x.shape[2], x.shape[3]};
}

Shape attention_rule(const Signature& signature) {
  const Layout& q = float_input(signature, 0);
  const Layout& k = *signature.inputs[1];
  const Layout& v = *signature.inputs[2];
  require_shared_batches(k, q);
  require_type(is_real(v.type), "values", v);
  require_shapes(k.shape[1] > 0 && std::equal(k.shape.begin() + 1, k.shape.end(), &v.shape[1]),
                 "keys and values need the same cells, at least one", k, v);
  require(std::max(k.shape[0], v.shape[0]) <= kMaxHeadSize, "heads are limited to {} elements",
          kMaxHeadSize);
  check_scoring(signature, {k.shape[1], q.shape[1], q.shape[2], q.shape[3]}, 3);
  require_f32_result(signature);
  return {v.shape[0], q.shape[2], q.shape[1], q.shape[3]};
}

using enum Locality;

constexpr auto kOps = std::to_array<OpInfo>({
    {Op::copy, "copy", 1, 1, 0, in_place, copy_rule},
    {Op::get_rows, "get_rows", 2, 2, 0, none, get_rows_rule},
    {Op::set_rows, "set_rows", 2, 2, 0, none, set_rows_rule},
    {Op::pad, "pad", 1, 1, sizeof(PadParameters), none, pad_rule},
    {Op::add, "add", 2, 2, 0, elementwise, binary_rule},
    {Op::subtract, "subtract", 2, 2, 0, elementwise, binary_rule},
    {Op::multiply, "multiply", 2, 2, 0, elementwise, binary_rule},
    {Op::divide, "divide", 2, 2, 0, elementwise, binary_rule},
    {Op::scale, "scale", 1, 1, sizeof(ScaleParameters), elementwise, same_shape_rule},
    {Op::clamp, "clamp", 1, 1, sizeof(ClampParameters), elementwise, same_shape_rule},
    {Op::unary, "unary", 1, 1, sizeof(FunctionParameters), elementwise, unary_rule},
    {Op::gated, "gated", 2, 2, sizeof(FunctionParameters), elementwise, gated_rule},
    {Op::rms_norm, "rms_norm", 1, 1, sizeof(NormParameters), in_place, norm_rule},
    {Op::layer_norm, "layer_norm", 1, 1, sizeof(NormParameters), in_place, norm_rule},
    {Op::softmax, "softmax", 1, 3, sizeof(SoftmaxParameters), in_place, softmax_rule},
    {Op::rope, "rope", 2, 3, sizeof(RopeParameters), in_place, rope_rule},
    {Op::matmul, "matmul", 2, 2, 0, none, matmul_rule},
    {Op::attention, "attention", 3, 5, sizeof(SoftmaxParameters), none, attention_rule},
});

}  // namespace

std::span<const OpInfo> all_ops() { return kOps; }

const OpInfo& op_info(Op op) {
  const auto* found = std::ranges::find(kOps, op, &OpInfo::op);
  require(found != kOps.end(), "unknown operation {}", static_cast<int>(op));
  return *found;
}

Shape check_signature(const Signature& signature) {
  const OpInfo& info = op_info(signature.op);
  for (int i = 0; i < kMaxInputs; ++i) {
    const bool given = signature.inputs[i] != nullptr;
    require(given || i >= info.required_inputs, "input {} is missing", i);
    require(!given || i < info.inputs, "it takes at most {} inputs", info.inputs);
  }
  const auto spare = std::span(signature.parameters.words).subspan(info.parameter_bytes / 4);
  require(std::ranges::all_of(spare, [](uint32_t word) { return word == 0; }),
          "it has a parameter that this version does not know");
  const Shape shape = info.rule(signature);
  if (signature.output != nullptr && signature.output->shape != shape) {
    fail(ErrorCode::invalid_argument, "the result has shape {}, not {}", to_string(shape),
         to_string(signature.output->shape));
  }
  return shape;
}

}  // namespace outboard
