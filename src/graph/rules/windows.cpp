// Operations on pictures, sounds and other grids.

#include <cmath>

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

// Checks what both kinds of attention in windows ask. Returns the result's shape for a whole map.
Shape attend_in_windows(const Signature& signature) {
  constexpr int kMaxSize = 64;
  constexpr int64_t kMaxHeads = 1 << 16;
  const Layout& qkv = grid_input(signature, 0);
  const Layout& scales = *signature.inputs[1];
  require_f32_result(signature);
  require_f32_vector(scales, "the scales", 1);
  const int64_t heads = scales.columns();
  require(heads <= kMaxHeads, "{} heads are more than {}", heads, kMaxHeads);
  require_shapes(divides(3 * heads, qkv.columns()) && qkv.columns() / (3 * heads) <= kMaxHeadSize,
                 "a row is not a query, key and value for each scale", qkv, scales);
  const auto window = signature.parameters.as<WindowAttentionParameters>();
  require_known(window.scores, Scores::cosine, "kind of scores");
  require(window.size > 0 && window.size <= kMaxSize, "a window's size must be 1 to {}, not {}",
          kMaxSize, window.size);
  require(std::isfinite(window.penalty), "the penalty must be finite");
  if (const Layout* bias = signature.inputs[2]) {
    const int64_t span = 2 * window.size - 1;
    const Layout wanted = Layout::dense(Type::f32, {heads, span * span, 1, 1});
    require(bias->type == Type::f32 && bias->shape == wanted.shape && bias->is_dense(),
            "the bias must be a dense {}, not {}", to_string(wanted), to_string(*bias));
  }
  return {qkv.columns() / 3, qkv.shape[1], qkv.shape[2], qkv.shape[3]};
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

Shape convolve(const Signature& signature) {
  const Layout& x = grid_input(signature, 0);
  const Layout& filters = grid_input(signature, 1);
  require_f32_result(signature);
  const auto axes = signature.parameters.as<WindowParameters>().axes;
  const auto [depth, width, height, count] = filters.shape;
  require(width == axes[0].size && height == axes[1].size,
          "the filters {} are not as large as the window", to_string(filters));
  require_shapes(divides(depth, x.columns()) && divides(x.columns() / depth, count),
                 "channels and filters do not form whole groups", x, filters);
  if (const Layout* bias = signature.inputs[2]) require_f32_vector(*bias, "the bias", count);
  return {count, positions_of(axes[0], x.shape[1]), positions_of(axes[1], x.shape[2]), x.shape[3]};
}

Shape window_attention(const Signature& signature) {
  const Shape shape = attend_in_windows(signature);
  const auto window = signature.parameters.as<WindowAttentionParameters>();
  require(window.shift >= 0 && window.shift < window.size, "windows of {} cannot be shifted by {}",
          window.size, window.shift);
  require(divides(window.size, shape[1]) && divides(window.size, shape[2]),
          "{} x {} is not whole windows of {}", shape[1], shape[2], window.size);
  return shape;
}

Shape pooled_attention(const Signature& signature) {
  const Shape shape = attend_in_windows(signature);
  const auto window = signature.parameters.as<WindowAttentionParameters>();
  require(window.shift == 0, "its windows cannot be shifted");
  const Window sliding{window.size};
  return {shape[0], positions_of(sliding, shape[1]), positions_of(sliding, shape[2]), shape[3]};
}

}  // namespace outboard::rules
