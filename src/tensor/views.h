// Other ways to look at the same elements.
#pragma once

#include <optional>
#include <utility>

#include "tensor/layout.h"

namespace outboard {

/// With dimensions 0 and 1 in each other's place. Of a Layout, or anything that extends one.
template <typename View>
View transposed(View view) {
  std::swap(view.shape[0], view.shape[1]);
  std::swap(view.strides[0], view.strides[1]);
  return view;
}

/// The bytes from each row to the next, through all dimensions, if they never differ. 0 for one
/// row.
inline std::optional<int64_t> even_pitch(const Layout& layout) {
  int64_t pitch = 0;
  int64_t rows = 1;
  for (int axis = 1; axis < kRank; rows *= layout.shape[axis++]) {
    if (layout.shape[axis] == 1) continue;
    if (rows == 1) pitch = layout.strides[axis];
    if (layout.strides[axis] != rows * pitch) return std::nullopt;
  }
  return pitch;
}

}  // namespace outboard
