// Operations on pictures, sounds and other grids.

#include "graph/rules/rules.h"

namespace outboard::rules {
namespace {

const Layout& grid_input(const Signature& signature, int index) {
  const Layout& input = float_input(signature, index);
  require(!input.empty(), "an input is empty");
  return input;
}

// From the window's first element to its last.
int64_t reach_of(const Window& window) {
  require(window.size > 0 && window.stride > 0 && window.dilation > 0,
          "a window's size, stride and dilation must be positive");
  return int64_t{window.size - 1} * window.dilation + 1;
}

int64_t positions_of(const Window& window, int64_t extent) {
  const int64_t reach = reach_of(window);
  const int64_t padded = padded_extent(extent, window.before, window.after);
  require(reach <= padded, "a window of {} does not fit in {} elements", reach, padded);
  return (padded - reach) / window.stride + 1;
}

void require_undilated(const std::array<Window, 2>& axes) {
  require(axes[0].dilation == 1 && axes[1].dilation == 1, "its windows cannot be dilated");
}

Shape slide(const std::array<Window, 2>& axes, const Shape& x) {
  return {positions_of(axes[0], x[0]), positions_of(axes[1], x[1]), x[2], x[3]};
}

}  // namespace

Shape unfold(const Signature& signature) {
  const Shape& x = grid_input(signature, 0).shape;
  const auto [axes, channels] = signature.parameters.as<UnfoldParameters>();
  require(divides(channels, x[3]), "{} channels do not divide {}", channels, x[3]);
  Shape shape{channels};
  for (int axis = 0; axis < 3; ++axis) {
    shape[axis + 1] = positions_of(axes[axis], x[axis]);
    shape[0] = checked_multiply<int64_t>(shape[0], axes[axis].size);
  }
  shape[3] *= x[3] / channels;
  return shape;
}

Shape fold(const Signature& signature) {
  const Shape& x = grid_input(signature, 0).shape;
  const auto axes = signature.parameters.as<WindowParameters>().axes;
  require_undilated(axes);
  const auto extent = [](const Window& window, int64_t positions) {
    const int64_t covered = (positions - 1) * window.stride + reach_of(window);
    return padded_extent(covered, -int64_t{window.before}, -int64_t{window.after});
  };
  const int64_t width = extent(axes[0], x[1]);
  const int64_t height = extent(axes[1], x[2]);
  const int64_t area = int64_t{axes[0].size} * axes[1].size;
  require(divides(area, x[0]), "a row of {} is not whole windows of {}", x[0], area);
  return {width, height, x[0] / area, x[3]};
}

Shape convolve_channels(const Signature& signature) {
  const Layout& x = grid_input(signature, 0);
  const Layout& filters = grid_input(signature, 1);
  const auto axes = signature.parameters.as<WindowParameters>().axes;
  require_shapes(filters.shape == Shape{axes[0].size, axes[1].size, x.shape[2], 1},
                 "each channel needs a filter as large as the window", x, filters);
  return slide(axes, x.shape);
}

Shape pool(const Signature& signature) {
  const auto [axes, pooling] = signature.parameters.as<PoolParameters>();
  require_known(pooling, Pooling::inside_mean, "pooling");
  require_undilated(axes);
  return slide(axes, grid_input(signature, 0).shape);
}

Shape resize(const Signature& signature) {
  grid_input(signature, 0);
  const auto [filter, anchor] = signature.parameters.as<ResizeParameters>();
  require_known(filter, Filter::antialiased, "filter");
  require_known(anchor, Anchor::corner_pixels, "anchor");
  require(filter != Filter::antialiased || anchor == Anchor::edges,
          "antialiasing is anchored at the edges");
  return float_result(signature).shape;
}

}  // namespace outboard::rules
