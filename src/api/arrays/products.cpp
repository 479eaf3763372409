#include <algorithm>
#include <cmath>

#include "api/arrays/define.h"
#include "api/arrays/operations.h"

namespace outboard::arrays {
namespace {

std::span<const int64_t> batch_of(const Array& array, int own_dimensions) {
  return std::span(array.shape).first(array.rank() - own_dimensions);
}

int64_t matrix_count(const Array& array) {
  int64_t count = 1;
  for (const int64_t extent : batch_of(array, 2)) count *= extent;
  return count;
}

bool is_dense_along(const Array& array, int axis) {
  return array.extent(axis) == 1 || array.strides[array.rank() + axis] == 1;
}

// The kernels for weights sum along stored rows.
bool is_weight_along(const Array& array, int axis) {
  return array.is_weight && is_dense_along(array, axis) &&
         (array.extent(axis) > 1 || !is_quantised(array.type()));
}

Array with_dense_rows_or_columns(const Array& matrices) {
  const bool suits = is_dense_along(matrices, -1) || is_dense_along(matrices, -2);
  return suits ? matrices : contiguous(matrices);
}

Array with_dense_rows(const Array& x) { return is_dense_along(x, -1) ? x : contiguous(x); }

// Brings both to types that the kernels multiply, and returns that of the result.
Type match_types(Array& a, Array& b) {
  if (a.type() == Type::i8 && b.type() == Type::i8) return Type::i32;
  if (!is_real(a.type()) && !is_real(b.type())) {
    fail(ErrorCode::unsupported, "matmul takes floats, or two arrays of int8, not {} and {}",
         type_text(a.type()), type_text(b.type()));
  }
  const auto float_type = [](const Array& x) { return is_float(x.type()) ? x.type() : Type::f32; };
  if (!is_real(a.type())) a = cast(a, float_type(b));
  if (!is_real(b.type())) b = cast(b, float_type(a));
  a = as_floats(a, "matmul");
  if (is_weight_along(b, -2)) {
    a = with_dense_rows(a);
    return a.type();
  }
  b = as_floats(b, "matmul");
  if (a.type() != b.type()) {
    a = cast(a, Type::f32);
    b = cast(b, Type::f32);
  }
  return a.type();
}

// Both have at least two dimensions.
Array multiply_matrices(Array a, Array b, Dims shape) {
  const Type type = match_types(a, b);
  if (a.extent(-1) == 0) return full(a.queue, type, std::move(shape), 0);
  Array result = new_array(a.queue, type, std::move(shape));
  if (result.elements() == 0) return result;
  Array view = result;
  a = with_dense_rows_or_columns(a);
  if (matrix_count(b) == 1 && a.is_contiguous()) {  // One tall product, not many small ones.
    a = reshape(a, {-1, a.extent(-1)});
    view = reshape(result, {-1, result.extent(-1)});
  }
  const Array columns = swap_axes(with_dense_rows_or_columns(b), -1, -2);
  define(view,
         {.name = "matmul",
          .op = Op::matmul,
          .own_dimensions = 2,
          .rigid_inputs = 1 << 1,
          .always_join = true},
         {&columns, &a});
  return result;
}

Array with_rank(Array array, int rank) {
  while (array.rank() < rank) array = add_axis(std::move(array), 0);
  return array;
}

// `scores` is [..., heads, queries, keys].
Array additive_mask(const Array& mask, const Dims& scores) {
  if (broadcast_shapes(mask.shape, scores) != scores) {
    fail(ErrorCode::invalid_argument,
         "attention: a mask of shape {} does not broadcast to the scores' {}",
         shape_text(mask.shape), shape_text(scores));
  }
  Array bias = mask;
  if (mask.type() == Type::u8) {
    const Array allowed = unary(Function::step, cast(mask, Type::f16), "attention");
    bias = unary(Function::log, allowed, "attention");
  }
  bias = with_rank(as_floats(bias, "attention's mask"), 3);
  if (bias.extent(-1) != scores.back())
    bias = binary(Op::add, bias, full(bias.queue, bias.type(), {scores.back()}, 0));
  return with_dense_rows(bias);
}

void check_heads(const Array& query, const Array& key, const Array& value) {
  const auto require_shapes = [&](bool holds, const char* rule) {
    if (holds) return;
    fail(ErrorCode::invalid_argument, "attention: {}, and the shapes are {}, {} and {}", rule,
         shape_text(query.shape), shape_text(key.shape), shape_text(value.shape));
  };
  require_shapes(query.rank() >= 2 && key.rank() == query.rank() && value.rank() == query.rank(),
                 "query, key and value need equally many dimensions, at least two");
  require_shapes(query.extent(-1) == key.extent(-1) && key.extent(-1) > 0,
                 "queries and keys must be equally long, and not empty");
  require_shapes(std::ranges::equal(batch_of(key, 1), batch_of(value, 1)),
                 "each key needs a value");
  if (query.rank() == 2) return;
  require_shapes(query.extent(-3) == key.extent(-3) ||
                     (key.extent(-3) > 0 && query.extent(-3) % key.extent(-3) == 0),
                 "the keys' heads must divide the queries'");
  require_shapes(broadcast_shapes(batch_of(query, 3), batch_of(key, 3)).has_value(),
                 "the batches must broadcast");
}

}  // namespace

Array matmul(const Array& left, const Array& right) {
  require_one_queue("matmul", {&left, &right});
  const auto require_shapes = [&](bool holds, const char* fault) {
    if (holds) return;
    fail(ErrorCode::invalid_argument, "matmul: the shapes {} and {} {}", shape_text(left.shape),
         shape_text(right.shape), fault);
  };
  require_shapes(left.rank() > 0 && right.rank() > 0, "must each have a dimension");
  const Array a = with_rank(left, 2);
  const Array b = right.rank() == 1 ? add_axis(right, 1) : right;
  require_shapes(a.extent(-1) == b.extent(-2), "differ along the axis that is summed");
  const std::optional<Dims> batch = broadcast_shapes(batch_of(a, 2), batch_of(b, 2));
  require_shapes(batch.has_value(), "have batches that do not broadcast");

  // Weights, and a matrix that a whole batch shares, must be on the right: a b = (b' a')'.
  const bool swaps =
      !is_weight_along(b, -2) && (is_weight_along(a, -1) || matrix_count(a) < matrix_count(b));
  Dims shape = *batch;
  shape.insert(shape.end(), {a.extent(-2), b.extent(-1)});
  if (swaps) std::swap(shape.end()[-1], shape.end()[-2]);
  Array result =
      swaps
          ? swap_axes(multiply_matrices(swap_axes(b, -1, -2), swap_axes(a, -1, -2), shape), -1, -2)
          : multiply_matrices(a, b, shape);
  if (left.rank() == 1) result = drop_axis(result, result.rank() - 2);
  if (right.rank() == 1) result = drop_axis(result, result.rank() - 1);
  return result;
}

Array attention(const Array& query, const Array& key, const Array& value,
                const AttentionOptions& options) {
  require_one_queue("attention", {&query, &key, &value, options.mask});
  check_heads(query, key, value);
  require(options.past >= 0 && (options.causal || options.past == 0),
          "attention: `past` goes with `causal`, and is not negative");
  const auto heads_of = [](const Array& x) {
    return with_dense_rows(with_rank(as_floats(x, "attention"), 3));
  };
  const Array q = heads_of(query);
  const Array k = heads_of(key);
  const Array v = heads_of(value);
  const Type type = q.type() == k.type() && q.type() == v.type() ? q.type() : Type::f32;

  Dims shape = *broadcast_shapes(batch_of(q, 3), batch_of(k, 3));
  shape.insert(shape.end(), {q.extent(-3), q.extent(-2), k.extent(-2)});
  std::optional<Array> mask;
  if (options.mask != nullptr) mask = additive_mask(*options.mask, shape);
  shape.back() = v.extent(-1);

  const SoftmaxParameters scoring{
      .scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(q.extent(-1)))),
      .visible = options.causal ? Visible::causal : Visible::all,
      .past = static_cast<int32_t>(std::min({options.past, k.extent(-2), int64_t{INT32_MAX}}))};
  const bool has_keys = k.extent(-2) > 0;
  const Array result = has_keys ? new_array(q.queue, type, shape) : full(q.queue, type, shape, 0);
  if (has_keys) {
    define(swap_axes(result, -2, -3),
           {.name = "attention",
            .op = Op::attention,
            .parameters = Parameters::of(scoring),
            .own_dimensions = 3,
            .rigid_inputs = 1 << 0},
           {&q, &k, &v, mask ? &*mask : nullptr});
  }
  return query.rank() == 2 ? drop_axis(result, 0) : result;
}

}  // namespace outboard::arrays
