#include "tensor/layout.h"

#include "base/checked.h"

namespace outboard {

Layout Layout::dense(Type type, const Shape& shape) {
  Layout layout{type, shape};
  layout.strides[0] = type_info(type).block_bytes;
  layout.strides[1] = layout.row_bytes();
  layout.strides[2] = checked_multiply(layout.strides[1], shape[1]);
  layout.strides[3] = checked_multiply(layout.strides[2], shape[2]);
  return layout;
}

int64_t Layout::row_bytes() const {
  const TypeInfo& info = type_info(type);
  return checked_multiply<int64_t>(shape[0] / info.block_elements, info.block_bytes);
}

int64_t Layout::span_bytes() const {
  if (empty()) return 0;
  const TypeInfo& info = type_info(type);
  int64_t bytes = info.block_bytes;
  for (int axis = 0; axis < kRank; ++axis) {
    const int64_t steps = (axis == 0 ? shape[0] / info.block_elements : shape[axis]) - 1;
    bytes = checked_add(bytes, checked_multiply(steps, strides[axis]));
  }
  return bytes;
}

bool Layout::has_dense_rows() const {
  const TypeInfo& info = type_info(type);
  return shape[0] <= info.block_elements || strides[0] == info.block_bytes;
}

bool Layout::is_dense() const {
  const Layout gapless = dense(type, shape);
  for (int axis = 1; axis < kRank; ++axis) {
    if (shape[axis] > 1 && strides[axis] != gapless.strides[axis]) return false;
  }
  return has_dense_rows();
}

bool Layout::has_row_pitch(int64_t bytes) const {
  for (int axis = 1; axis < kRank; ++axis) {
    if (shape[axis] > 1 && strides[axis] % bytes != 0) return false;
  }
  return has_dense_rows();
}

std::string to_string(const Shape& shape) {
  int rank = kRank;
  while (rank > 1 && shape[rank - 1] == 1) --rank;
  std::string text = "[";
  for (int axis = 0; axis < rank; ++axis) {
    text += (axis > 0 ? ", " : "") + std::to_string(shape[axis]);
  }
  return text + "]";
}

std::string to_string(const Layout& layout) {
  return std::string(type_info(layout.type).name) + to_string(layout.shape);
}

}  // namespace outboard
