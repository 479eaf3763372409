#include <algorithm>
#include <cmath>

#include "api/arrays/define.h"
#include "api/arrays/operations.h"

namespace outboard::arrays {
namespace {

constexpr Widening kChainLink{.gives = true, .takes = true};

Array map_elements(const Array& x, Type type, const Definition& definition) {
  Array result = new_array(x.queue, type, x.shape);
  define(result, definition, {&x});
  return result;
}

// A bias of -0 changes nothing, not even the sign of a zero.
Parameters scaling(float factor, float bias = -0.0F) {
  return Parameters::of(ScaleParameters{factor, bias});
}

// Blocks are decoded where they lie, and the view stays as it is.
Array dequantise(const Array& x) {
  std::vector<int64_t> order(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) order[axis] = axis;
  std::ranges::stable_sort(order, [&](int64_t first, int64_t second) {
    return std::pair(x.shape[first] > 1, -x.strides[first]) <
           std::pair(x.shape[second] > 1, -x.strides[second]);
  });
  const Array floats = map_elements(transpose(x, order), Type::f32,
                                    {.name = "dequantising", .op = Op::copy, .own_dimensions = 1});
  return {x.queue, floats.cell, x.shape, x.strides};
}

Array unquantised(const Array& x) { return is_quantised(x.type()) ? dequantise(x) : x; }

// Arithmetic with a number that needs no second operand, and rounds as it would with one.
std::optional<Parameters> as_scaling(Op op, float number, bool number_is_left) {
  int exponent = 0;
  const bool has_exact_inverse =
      std::abs(std::frexp(number, &exponent)) == 0.5F && std::isnormal(1 / number);
  if (op == Op::add) return scaling(1, number);
  if (op == Op::subtract) return number_is_left ? scaling(-1, number) : scaling(1, -number);
  if (op == Op::multiply) return scaling(number);
  if (op == Op::divide && !number_is_left && has_exact_inverse) return scaling(1 / number);
  return {};
}

}  // namespace

Array full(std::shared_ptr<Queue> queue, Type type, Dims shape, float value) {
  if (!is_float(type))
    return cast(full(std::move(queue), Type::f32, std::move(shape), value), type);
  Array result = new_array(std::move(queue), type, std::move(shape));
  define(result,
         {.name = "fill",
          .op = Op::fill,
          .parameters = Parameters::of(FillParameters{value}),
          .always_join = true},
         {});
  return result;
}

Array scalar(std::shared_ptr<Queue> queue, float value) {
  Array result = full(std::move(queue), Type::f32, {}, value);
  result.cell->scalar = value;
  return result;
}

Array cast(const Array& x, Type type) {
  require(is_scalar_number(type), "an array cannot be cast to {}{}", type_text(type),
          is_quantised(type) ? ": weights are quantised when they are uploaded" : "");
  Array from = unquantised(x);
  if (from.type() == type && !from.cell->scalar) return from;
  // Unlike a copy, this can end a fused chain.
  if (is_float(from.type()) && is_float(type) && from.is_contiguous())
    return map_elements(from, type, {"cast", Op::scale, scaling(1)});
  // A copy would round to the nearest.
  if (is_float(from.type()) && !is_float(type) && type != Type::i32)
    from = unary(Function::trunc, from, "cast");
  return map_elements(from, type, {.name = "cast", .op = Op::copy, .always_join = true});
}

Array copy(const Array& x) {
  const Array from = unquantised(x);
  return map_elements(from, from.type(), {.name = "copy", .op = Op::copy, .always_join = true});
}

Array contiguous(const Array& x) {
  Array from = unquantised(x);
  if (from.is_contiguous()) return from;
  return copy(from);
}

Array reshape(const Array& x, Dims shape) {
  const Dims asked = shape;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  check_shape(shape);
  int64_t elements = 1;
  for (const int64_t extent : shape) elements *= extent;
  if (open != shape.end() && elements > 0) elements *= * open = x.elements() / elements;
  if (elements != x.elements() || (open != shape.end() && std::ranges::count(asked, 0) > 0)) {
    fail(ErrorCode::invalid_argument, "reshape: an array of shape {} cannot take the shape {}",
         shape_text(x.shape), shape_text(asked));
  }
  const Array dense = contiguous(x);
  dense.queue->require_open();
  return {dense.queue, dense.cell, shape, dense_strides(shape)};
}

Array as_floats(const Array& x, std::string_view operation) {
  if (!is_real(x.type())) {
    fail(ErrorCode::unsupported, "{} takes floats, not {}: cast the array first", operation,
         type_text(x.type()));
  }
  return unquantised(x);
}

Type common_type(const Array& first, const Array& second) {
  if (first.cell->scalar) return second.type();
  return second.cell->scalar || first.type() == second.type() ? first.type() : Type::f32;
}

Array unary(Function function, const Array& x, std::string_view name) {
  const Array floats = as_floats(x, name);
  // The kernels' own would turn NaN into 0.
  if (function == Function::relu) return binary(Op::maximum_or_nan, floats, scalar(x.queue, 0));
  return map_elements(floats, floats.type(),
                      {.name = name,
                       .op = Op::unary,
                       .parameters = Parameters::of(FunctionParameters{function}),
                       .widening = kChainLink});
}

Array binary(Op op, const Array& left, const Array& right, std::optional<Type> type) {
  const std::string_view name = op_info(op).name.substr(0, op_info(op).name.find("_or_nan"));
  require_one_queue(name, {&left, &right});
  std::optional<Dims> shape = broadcast_shapes(left.shape, right.shape);
  if (!shape) {
    fail(ErrorCode::invalid_argument, "{}: the shapes {} and {} do not broadcast", name,
         shape_text(left.shape), shape_text(right.shape));
  }
  const auto floats = [&](const Array& x, const Array& other) {
    return !is_real(x.type()) && is_real(other.type()) ? cast(x, Type::f32) : as_floats(x, name);
  };
  const Array a = floats(left, right);
  const Array b = floats(right, left);
  if (!type) type = common_type(is_real(left.type()) ? a : b, is_real(right.type()) ? b : a);
  Definition definition{.name = name, .op = op, .widening = kChainLink};

  if (a.is_scalar() || b.is_scalar()) {
    const bool number_is_left = !b.is_scalar();
    const float number = *(number_is_left ? a : b).cell->scalar;
    if (const std::optional<Parameters> parameters = as_scaling(op, number, number_is_left)) {
      definition.op = Op::scale;
      definition.parameters = *parameters;
      return map_elements(number_is_left ? b : a, *type, definition);
    }
  }
  // With one reader less, the operand can stay in its chain.
  const bool is_product_with_itself =
      op == Op::multiply && a.cell == b.cell && a.shape == b.shape && a.strides == b.strides;
  const bool is_second_power = op == Op::power && b.is_scalar() && b.cell->scalar == 2;
  if ((is_product_with_itself || is_second_power) && type == a.type())
    return unary(Function::square, a, name);

  Array result = new_array(a.queue, *type, std::move(*shape));
  define(result, definition, {&a, &b});
  return result;
}

}  // namespace outboard::arrays
