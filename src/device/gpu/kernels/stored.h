// Tensors as the host hands them from one launch to the next.
#pragma once

#include "device/gpu/kernels/launch.h"
#include "tensor/tensor.h"
#include "tensor/views.h"

namespace outboard::gpu {

/// A tensor of the graph or, if it has no data, one in Context::work.
struct Stored : Tensor {
  uint64_t work_offset = 0;

  OUTBOARD_PORTABLE std::byte* row_in(const Context& context, int i1, int i2, int i3) const {
    return (data != nullptr ? data : context.work + work_offset) + row_offset(i1, i2, i3);
  }
  /// Rows are counted through dimensions 1 to 3.
  OUTBOARD_PORTABLE std::byte* row_in(const Context& context, int64_t number) const {
    const int plane = static_cast<int>(number) / static_cast<int>(shape[1]);
    return row_in(context, static_cast<int>(number) % static_cast<int>(shape[1]),
                  plane % static_cast<int>(shape[2]), plane / static_cast<int>(shape[2]));
  }
};

inline Stored take_work_tensor(Launches& launches, Type type, const Shape& shape) {
  const Layout layout = Layout::dense(type, shape);
  return {{layout}, launches.take_work(layout.span_bytes())};
}

}  // namespace outboard::gpu
