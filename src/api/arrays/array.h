// Arrays in NumPy's conventions: the slowest dimension first, and strides in elements.
#pragma once

#include <string>
#include <vector>

#include "api/arrays/queue.h"

namespace outboard::arrays {

using Dims = std::vector<int64_t>;

inline constexpr int kMaxRank = 32;

/// A view of a cell, which never changes its value. Only a dimension of at most 1 has stride 0.
struct Array {
  static constexpr api::HandleKind kKind{"an array"};

  std::shared_ptr<Queue> queue;
  std::shared_ptr<Cell> cell;
  Dims shape;
  Dims strides;
  bool is_weight = false;

  Type type() const { return cell->type; }
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const;
  /// Counted from the end if negative.
  int64_t extent(int axis) const { return shape[axis < 0 ? axis + rank() : axis]; }
  bool is_contiguous() const;
  bool is_scalar() const { return cell->scalar && shape.empty(); }
};

/// Throws unless this can be the shape of an array.
void check_shape(const Dims& shape);
Dims dense_strides(const Dims& shape);
/// A contiguous array whose cell has yet to be given a recipe or a lease.
Array new_array(std::shared_ptr<Queue> queue, Type type, Dims shape);

/// "(2, 3)", "(2,)" or "()"
std::string shape_text(const Dims& shape);
/// "float32", "q4_k"
std::string type_text(Type type);
/// Throws for an axis that the array lacks. A negative one counts from the end.
int checked_axis(const Array& array, int64_t axis, std::string_view operation);
/// Empty if they do not broadcast.
std::optional<Dims> broadcast_shapes(std::span<const int64_t> first,
                                     std::span<const int64_t> second);

// Views, which cost nothing.

Array transpose(const Array& array, std::span<const int64_t> axes);
Array swap_axes(Array array, int first, int second);
Array move_axis_last(Array array, int axis);
/// Adds a dimension of 1, which becomes this axis.
Array add_axis(Array array, int axis);
Array drop_axis(Array array, int axis);

}  // namespace outboard::arrays
