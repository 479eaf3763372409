// Operations along an axis.
#include <algorithm>
#include <cmath>
#include <utility>

#include "api/arrays/define.h"
#include "api/arrays/operations.h"
#include "graph/validate.h"

namespace outboard::arrays {
namespace {

constexpr std::array kSummaryNames = {"sum", "mean", "max", "min", "argmax", "argmin"};

using AxisSet = std::array<bool, kMaxRank>;

AxisSet chosen_axes(const Array& x, std::optional<std::span<const int64_t>> axes,
                    std::string_view name) {
  AxisSet chosen{};
  if (!axes) chosen.fill(true);
  for (const int64_t axis : axes.value_or(std::span<const int64_t>())) {
    const bool repeated = std::exchange(chosen[checked_axis(x, axis, name)], true);
    require(!repeated, "{}: the axis {} is named twice", name, axis);
  }
  return chosen;
}

Array summarise_rows(Summary summary, const Array& rows, Type type) {
  Definition definition{.name = kSummaryNames[static_cast<int>(summary)],
                        .op = Op::reduce,
                        .own_dimensions = 1,
                        .always_join = true};
  if (summary >= Summary::argmax) {
    definition.op = Op::argsort;
    const Order order =
        summary == Summary::argmax ? Order::nan_then_descending : Order::nan_then_ascending;
    definition.parameters = Parameters::of(SortParameters{order, 1});
  } else {
    constexpr std::array kReductions = {Reduction::sum, Reduction::mean, Reduction::maximum_or_nan,
                                        Reduction::minimum_or_nan};
    definition.parameters =
        Parameters::of(ReduceParameters{kReductions[static_cast<int>(summary)]});
  }
  Dims shape = rows.shape;
  shape.back() = 1;
  const Array result = new_array(rows.queue, type, std::move(shape));
  define(result, definition, {&rows});
  return drop_axis(result, result.rank() - 1);
}

// Moves the chosen axes behind the others, joins those that lie in one run in memory, and reduces
// the longest run. What is left of them is contiguous, and so one run for the next pass.
Array summarise(Summary summary, const Array& x, const AxisSet& chosen, Type type) {
  Array view{x.queue, x.cell};
  std::vector<std::pair<int64_t, int64_t>> axes;  // Strides and extents.
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!chosen[axis]) {
      view.shape.push_back(x.shape[axis]);
      view.strides.push_back(x.strides[axis]);
    } else if (x.shape[axis] > 1) {
      axes.emplace_back(x.strides[axis], x.shape[axis]);
    }
  }
  std::ranges::sort(axes);
  std::vector<std::pair<int64_t, int64_t>> runs{{1, 1}};
  for (const auto& [stride, extent] : axes) {
    auto& [run_stride, length] = runs.back();
    if (length == 1) {
      runs.back() = {stride, extent};
    } else if (run_stride * length == stride && extent <= kMaxExtent / length) {
      length *= extent;
    } else {
      runs.emplace_back(stride, extent);
    }
  }
  std::ranges::stable_sort(runs, {}, [](const auto& run) { return run.second; });
  AxisSet rest{};
  std::fill(rest.begin() + view.rank(), rest.end(), true);
  for (const auto& [stride, length] : runs) {
    view.shape.push_back(length);
    view.strides.push_back(stride);
  }
  if (runs.size() == 1) return summarise_rows(summary, view, type);
  return summarise(summary, summarise_rows(summary, view, Type::f32), rest, type);
}

// Positions count through the chosen axes in order, so these cannot be taken in any other.
Array find_extreme(Summary summary, const Array& x, const AxisSet& chosen, std::string_view name) {
  const auto count = std::count(chosen.begin(), chosen.begin() + x.rank(), true);
  if (count == x.rank()) return summarise_rows(summary, reshape(x, {-1}), Type::i32);
  require(count == 1, "{} takes one axis, or all", name);
  const auto axis = static_cast<int>(std::ranges::find(chosen, true) - chosen.begin());
  return summarise_rows(summary, move_axis_last(x, axis), Type::i32);
}

}  // namespace

Array reduce(Summary summary, const Array& x, std::optional<std::span<const int64_t>> axes,
             bool keep_dimensions) {
  const std::string_view name = kSummaryNames.at(static_cast<size_t>(summary));
  const AxisSet chosen = chosen_axes(x, axes, name);
  const Array floats = as_floats(x, name);
  const Type type = summary >= Summary::argmax ? Type::i32 : floats.type();
  Dims shape;
  bool has_no_terms = false;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!chosen[axis] || keep_dimensions) shape.push_back(chosen[axis] ? 1 : x.shape[axis]);
    has_no_terms |= chosen[axis] && x.shape[axis] == 0;
  }
  if (has_no_terms && summary > Summary::mean) {
    fail(ErrorCode::invalid_argument, "{}: an axis of the shape {} has no elements to choose from",
         name, shape_text(x.shape));
  }
  if (has_no_terms) return full(x.queue, type, shape, summary == Summary::sum ? 0 : NAN);
  return reshape(summary >= Summary::argmax ? find_extreme(summary, floats, chosen, name)
                                            : summarise(summary, floats, chosen, type),
                 shape);
}

Array softmax(const Array& x, int64_t axis) {
  const int along = checked_axis(x, axis, "softmax");
  const Array rows = move_axis_last(as_floats(x, "softmax"), along);
  Array result = new_array(x.queue, rows.type(), x.shape);
  define(move_axis_last(result, along),
         {.name = "softmax",
          .op = Op::softmax,
          .parameters = Parameters::of(SoftmaxParameters{}),
          .own_dimensions = 1,
          .always_join = true},
         {&rows});
  return result;
}

Array normalise(Op op, const Array& x, const Array* weight, const Array* bias, float epsilon) {
  const std::string_view name = op_info(op).name;
  require_one_queue(name, {&x, weight, bias});
  checked_axis(x, -1, name);
  require(epsilon >= 0, "{}: epsilon cannot be {}", name, epsilon);
  for (const Array* vector : {weight, bias}) {
    if (vector == nullptr || vector->shape == Dims{x.extent(-1)}) continue;
    fail(ErrorCode::invalid_argument, "{}: a {} of shape {} does not fit the last axis of {}", name,
         vector == weight ? "weight" : "bias", shape_text(vector->shape), shape_text(x.shape));
  }
  const Array rows = as_floats(x, name);
  Array result = new_array(x.queue, rows.type(), x.shape);
  define(result,
         {.name = name,
          .op = op,
          .parameters = Parameters::of(NormParameters{epsilon}),
          .own_dimensions = 1,
          .widening = {.gives = true}},
         {&rows});
  if (weight != nullptr) result = binary(Op::multiply, result, *weight, rows.type());
  if (bias != nullptr) result = binary(Op::add, result, *bias, rows.type());
  return result;
}

}  // namespace outboard::arrays
