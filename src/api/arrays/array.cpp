#include "api/arrays/array.h"

#include <algorithm>
#include <utility>

#include "graph/validate.h"

namespace outboard::arrays {

int64_t Array::elements() const {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

bool Array::is_contiguous() const {
  int64_t dense = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] > 1 && strides[axis] != dense) return elements() == 0;
    dense *= shape[axis];
  }
  return true;
}

void check_shape(const Dims& shape) {
  constexpr auto kMaxElements = static_cast<int64_t>(kMaxStorageBytes / sizeof(float));
  require(shape.size() <= kMaxRank, "an array has at most {} dimensions", kMaxRank);
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > kMaxElements / count) {
      fail(ErrorCode::invalid_argument, "the shape {} is {}", shape_text(shape),
           extent < 0 ? "negative" : "too large");
    }
    count *= std::max<int64_t>(extent, 1);
  }
}

Dims dense_strides(const Dims& shape) {
  Dims strides(shape.size());
  int64_t dense = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = dense;
    dense *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

Array new_array(std::shared_ptr<Queue> queue, Type type, Dims shape) {
  queue->require_open();
  check_shape(shape);
  Array array{std::move(queue), std::make_shared<Cell>(), std::move(shape)};
  array.strides = dense_strides(array.shape);
  const TypeInfo& info = type_info(type);
  array.cell->type = type;
  array.cell->bytes = array.elements() / info.block_elements * info.block_bytes;
  return array;
}

std::string shape_text(const Dims& shape) {
  std::string text;
  for (const int64_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "(" + text + (shape.size() == 1 ? ",)" : ")");
}

std::string type_text(Type type) {
  std::string name(type_info(type).name);
  if (is_quantised(type)) return name;
  if (type == Type::bf16) return "bfloat16";
  return (is_float(type) ? "float" : name[0] == 'u' ? "uint" : "int") + name.substr(1);
}

int checked_axis(const Array& array, int64_t axis, std::string_view operation) {
  if (axis < -array.rank() || axis >= array.rank()) {
    fail(ErrorCode::invalid_argument, "{}: the shape {} has no axis {}", operation,
         shape_text(array.shape), axis);
  }
  return static_cast<int>(axis < 0 ? axis + array.rank() : axis);
}

std::optional<Dims> broadcast_shapes(std::span<const int64_t> first,
                                     std::span<const int64_t> second) {
  if (first.size() < second.size()) std::swap(first, second);
  Dims shape(first.begin(), first.end());
  auto extent = shape.end() - std::ssize(second);
  for (const int64_t other : second) {
    if (*extent == 1) *extent = other;
    if (other != 1 && other != *extent) return {};
    ++extent;
  }
  return shape;
}

Array transpose(const Array& array, std::span<const int64_t> axes) {
  Array view = array;
  std::array<bool, kMaxRank> seen{};
  bool valid = std::ssize(axes) == array.rank();
  for (size_t i = 0; valid && i < axes.size(); ++i) {
    const int axis = checked_axis(array, axes[i], "transpose");
    valid = !std::exchange(seen[axis], true);
    view.shape[i] = array.shape[axis];
    view.strides[i] = array.strides[axis];
  }
  if (!valid) {
    fail(ErrorCode::invalid_argument, "transpose: {} does not name each axis of the shape {} once",
         shape_text({axes.begin(), axes.end()}), shape_text(array.shape));
  }
  return view;
}

Array swap_axes(Array array, int first, int second) {
  const auto index = [&](int axis) { return axis < 0 ? axis + array.rank() : axis; };
  std::swap(array.shape[index(first)], array.shape[index(second)]);
  std::swap(array.strides[index(first)], array.strides[index(second)]);
  return array;
}

Array move_axis_last(Array array, int axis) {
  for (Dims* dims : {&array.shape, &array.strides})
    std::rotate(dims->begin() + axis, dims->begin() + axis + 1, dims->end());
  return array;
}

Array add_axis(Array array, int axis) {
  array.shape.insert(array.shape.begin() + axis, 1);
  array.strides.insert(array.strides.begin() + axis, 1);
  return array;
}

Array drop_axis(Array array, int axis) {
  array.shape.erase(array.shape.begin() + axis);
  array.strides.erase(array.strides.begin() + axis);
  return array;
}

}  // namespace outboard::arrays
