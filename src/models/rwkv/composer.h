#pragma once

#include "graph/builder.h"

namespace outboard::rwkv {

/// A builder with a name for each common operation, so that a graph reads like its formulas.
class Composer : public GraphBuilder {
 public:
  ValueId add(ValueId a, ValueId b) { return apply(Op::add, {a, b}); }
  ValueId subtract(ValueId a, ValueId b) { return apply(Op::subtract, {a, b}); }
  ValueId multiply(ValueId a, ValueId b) { return apply(Op::multiply, {a, b}); }
  ValueId matmul(ValueId matrix, ValueId x) { return apply(Op::matmul, {matrix, x}); }
  ValueId unary(Function function, ValueId x) {
    return apply(Op::unary, {x}, Parameters::of(FunctionParameters{function}));
  }
  ValueId scale(ValueId x, float factor, float bias = 0, Type type = Type::f32) {
    return apply(Op::scale, {x}, Parameters::of(ScaleParameters{factor, bias}), type);
  }
  ValueId clamp(ValueId x, float least, float most) {
    return apply(Op::clamp, {x}, Parameters::of(ClampParameters{least, most}));
  }
  ValueId norm(Op op, ValueId x, float epsilon) {
    return apply(op, {x}, Parameters::of(NormParameters{epsilon}));
  }
  ValueId reduce(Reduction reduction, ValueId x) {
    return apply(Op::reduce, {x}, Parameters::of(ReduceParameters{reduction}));
  }
  ValueId filled(const Shape& shape, float value, float step = 0) {
    return apply_into(temporary(Type::f32, shape), Op::fill, {},
                      Parameters::of(FillParameters{value, step}));
  }
  ValueId converted(ValueId x, Type type) { return apply(Op::copy, {x}, {}, type); }
  ValueId store(ValueId to, ValueId from) { return apply_into(to, Op::copy, {from}); }

  /// The columns of each row's `count` largest elements: best first, and of equal ones the first.
  ValueId best(ValueId x, int64_t count) {
    const SortParameters sort{Order::descending, static_cast<int32_t>(count)};
    return apply(Op::argsort, {x}, Parameters::of(sort), Type::i32);
  }

  ValueId slice(ValueId x, int axis, int64_t first, int64_t count) {
    Layout part = layout(x);
    part.shape[axis] = count;
    return subview(x, first * part.strides[axis], part);
  }

  /// [w, a, b] as [1, w, a, b], so that operations on rows can pick its elements.
  ValueId as_column(ValueId x) {
    Layout column = layout(permute(x, {3, 0, 1, 2}));
    column.strides[0] = column.strides[1];
    return subview(x, 0, column);
  }
};

}  // namespace outboard::rwkv
