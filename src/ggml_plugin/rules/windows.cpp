// Convolutions, pooling and resizing.
#include <algorithm>

#include "ggml_plugin/rules/expansion.h"

namespace outboard::plugin {
namespace {

int32_t narrow(int64_t value) {
  require(value >= INT32_MIN && value <= INT32_MAX, "{} is too large for a window", value);
  return static_cast<int32_t>(value);
}

// Sets the margins so that the window takes `count` of its positions, from `first`. ggml rounds
// toward zero when it counts them, so its last one may lie beyond its own margin.
Window fitted(Window window, int64_t extent, int64_t count, int64_t first = 0) {
  window.before = narrow(window.before - first * window.stride);
  window.after = narrow((count - 1) * window.stride + int64_t{window.size - 1} * window.dilation +
                        1 - extent - window.before);
  return window;
}

// Convolutions list the strides of their `rank` dimensions, then the margins, then the dilations.
// Source 0 has the filters, and source 1 the input.
Window window_of(const Expansion& node, int axis, int rank, int64_t positions) {
  const Window window{narrow(node.source(0).shape[axis]), node.whole(axis),
                      node.whole(2 * rank + axis), node.whole(rank + axis)};
  return fitted(window, node.source(1).shape[axis], positions);
}

// The channels of a picture or a sound are one more dimension, which the window covers whole.
Window over_all(int64_t channels) { return {.size = narrow(channels)}; }

UnfoldParameters unfolding_2d(const Expansion& node, int64_t width, int64_t height) {
  return {{window_of(node, 0, 2, width), window_of(node, 1, 2, height),
           over_all(node.source(1).shape[2])}};
}

UnfoldParameters unfolding_3d(const Expansion& node, int64_t width, int64_t height, int64_t depth) {
  return {
      {window_of(node, 0, 3, width), window_of(node, 1, 3, height), window_of(node, 2, 3, depth)},
      node.whole(9)};
}

void unfold_2d(Expansion& node) {
  const View x = node.source(1);
  const View result = node.result();
  if (node.whole(6) != 0) {
    node.finish(Op::unfold, {x},
                Parameters::of(unfolding_2d(node, result.shape[1], result.shape[2])));
    return;
  }
  const UnfoldParameters along_rows{
      {window_of(node, 0, 2, result.shape[1]), over_all(x.shape[1]), Window{}}};
  node.write(result.permuted({0, 1, 3, 2}), Op::unfold, {x}, Parameters::of(along_rows));
}

void unfold_3d(Expansion& node) {
  const View x = node.source(1);
  const Shape shape = node.result().shape;
  require_understood(node.whole(9) > 0 && node.whole(9) <= x.shape[3]);
  const int64_t depth = shape[3] / (x.shape[3] / node.whole(9));
  node.finish(Op::unfold, {x}, Parameters::of(unfolding_3d(node, shape[1], shape[2], depth)));
}

// The result is [width * height, depth, filters, batch]. It is made in bands of rows.
void convolve(Expansion& node, const UnfoldParameters& whole, const View& result) {
  const View x = node.source(1);
  const int64_t width = node.result().shape[0];
  const int64_t height = node.result().shape[1];
  const View weights = node.dense(node.source(0));
  const View filters =
      weights.reshaped({weights.elements() / result.shape[2], result.shape[2], 1, 1});
  const int64_t slices = result.shape[1] * result.shape[3];
  const int64_t step = part_length(height, filters.columns() * width * slices);
  for (int64_t first = 0; first < height; first += step) {
    const int64_t rows = std::min(step, height - first);
    UnfoldParameters band = whole;
    band.axes[1] = fitted(whole.axes[1], x.shape[1], rows, first);
    const View patches = node.compute(Op::unfold, {x}, Parameters::of(band));
    const View sums = node.compute(
        Op::matmul, {filters, patches.reshaped({filters.columns(), width * rows * slices, 1, 1})});
    const View by_filter =
        sums.reshaped({result.shape[2], width * rows, result.shape[1], result.shape[3]});
    node.write(result.sliced(0, first * width, rows * width), Op::copy,
               {by_filter.permuted({1, 2, 0, 3})});
  }
}

void convolve_2d(Expansion& node) {
  const auto [width, height, filters, batch] = node.result().shape;
  convolve(node, unfolding_2d(node, width, height),
           node.result().reshaped({width * height, 1, filters, batch}));
}

void convolve_3d(Expansion& node) {
  const auto [width, height, depth, volumes] = node.result().shape;
  convolve(node, unfolding_3d(node, width, height, depth),
           node.result().reshaped({width * height, depth, node.whole(11), node.whole(10)}));
}

void convolve_each_channel(Expansion& node) {
  const Shape shape = node.result().shape;
  const WindowParameters windows{
      {window_of(node, 0, 2, shape[0]), window_of(node, 1, 2, shape[1])}};
  node.finish(Op::convolve_channels, {node.source(1), node.source(0).permuted({0, 1, 3, 2})},
              Parameters::of(windows));
}

// Mamba's: from [time, channels, sequences] to [channels, time, sequences].
void convolve_over_time(Expansion& node) {
  const View filters = node.source(1);
  const WindowParameters windows{{Window{narrow(filters.columns())}, Window{}}};
  node.write(node.result().permuted({1, 3, 0, 2}), Op::convolve_channels,
             {node.source(0).permuted({0, 3, 1, 2}), filters.permuted({0, 3, 1, 2})},
             Parameters::of(windows));
}

// The filters are [width, height, channels of the result, channels of x].
void convolve_transposed(Expansion& node, const View& filters, const View& x, const View& result) {
  const auto [width, height, results, channels] = filters.shape;
  const View matrix = node.dense(filters).reshaped({width * height * results, channels, 1, 1});
  const View patches = node.compute(
      Op::matmul, {node.dense(matrix.transposed()), node.dense(x.permuted({2, 0, 1, 3}))});
  const auto window = [&](int axis) { return Window{narrow(filters.shape[axis]), node.whole(0)}; };
  node.write(result, Op::fold, {patches}, Parameters::of(WindowParameters{{window(0), window(1)}}));
}

void convolve_transposed_1d(Expansion& node) {
  require_understood(node.whole(1) == 0 && node.whole(2) == 1);
  const auto picture = [](const View& sound) { return sound.permuted({0, 3, 1, 2}); };
  convolve_transposed(node, picture(node.source(0)), picture(node.source(1)),
                      picture(node.result()));
}

void convolve_transposed_2d(Expansion& node) {
  convolve_transposed(node, node.source(0), node.source(1), node.result());
}

void fold_1d(Expansion& node) {
  const View patches = node.source(0);
  const View result = node.result().permuted({0, 2, 1, 3});
  const Window window{narrow(patches.columns() / result.shape[2]), node.whole(0), 1, node.whole(2),
                      node.whole(2)};
  node.write(result, Op::fold, {patches}, Parameters::of(WindowParameters{{window, Window{}}}));
}

// After the kind come the sizes of `rank` dimensions, then the strides, then the margins.
template <int rank, Pooling mean>
void pool_windows(Expansion& node) {
  require_understood(node.whole(0) == 0 || node.whole(0) == 1);
  const View x = node.source(0);
  PoolParameters pool{.pooling = node.whole(0) == 0 ? Pooling::maximum : mean};
  for (int axis = 0; axis < rank; ++axis) {
    const Window window{node.whole(1 + axis), node.whole(1 + rank + axis), 1,
                        node.whole(1 + 2 * rank + axis)};
    pool.axes[axis] = fitted(window, x.shape[axis], node.result().shape[axis]);
  }
  node.finish(Op::pool, {x}, Parameters::of(pool));
}

void interpolate(Expansion& node) {
  constexpr int32_t kAlignCorners = 1 << 8;
  constexpr int32_t kAntialiasedLinear = 1 << 9 | 1;
  constexpr std::array kFilters = {Filter::nearest, Filter::linear, Filter::cubic};
  const int32_t mode = node.whole(0) & ~kAlignCorners;
  require_understood(mode == kAntialiasedLinear || (mode >= 0 && mode < std::ssize(kFilters)));
  const ResizeParameters resize{mode == kAntialiasedLinear ? Filter::antialiased : kFilters[mode],
                                mode == node.whole(0) ? Anchor::edges : Anchor::corner_pixels};
  node.finish(Op::resize, {node.source(0)}, Parameters::of(resize));
}

}  // namespace

std::span<const Rule> window_rules() {
  static constexpr auto kRules = std::to_array<Rule>({
      {"IM2COL", unfold_2d, 2, 7},
      {"IM2COL_3D", unfold_3d, 2, 10},
      {"CONV_2D", convolve_2d, 2, 6},
      {"CONV_3D", convolve_3d, 2, 12},
      {"CONV_2D_DW", convolve_each_channel, 2, 6},
      {"SSM_CONV", convolve_over_time, 2},
      {"CONV_TRANSPOSE_1D", convolve_transposed_1d, 2, 3},
      {"CONV_TRANSPOSE_2D", convolve_transposed_2d, 2, 1},
      {"COL2IM_1D", fold_1d, 1, 3},
      {"POOL_1D", pool_windows<1, Pooling::inside_mean>, 1, 4},
      {"POOL_2D", pool_windows<2, Pooling::mean>, 1, 7},
      {"UPSCALE", interpolate, 1, 1},
  });
  return kRules;
}

}  // namespace outboard::plugin
