// Operations on pictures, sounds and other grids.
#include <algorithm>
#include <cmath>
#include <limits>

#include "device/cpu/reference/kernels.h"

namespace outboard::cpu::reference {
namespace {

struct Tap {
  int64_t index;
  double weight;
};

double filter_weight(Filter filter, double distance) {
  if (filter != Filter::cubic) return std::max(1 - distance, 0.0);
  constexpr double kA = -0.75;
  if (distance < 1) return (kA + 2) * std::pow(distance, 3) - (kA + 3) * distance * distance + 1;
  return distance < 2 ? kA * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

// What element `index` of `to` takes from each of `from` elements.
std::vector<Tap> taps_of(const ResizeParameters& resize, int64_t index, int64_t from, int64_t to) {
  const bool corners = resize.anchor == Anchor::corner_pixels;
  const int64_t outside = corners && from > 1 && to > 1 ? 1 : 0;
  // In float, as in PyTorch and ggml: the rounding decides which element is the nearest.
  const float growth = static_cast<float>(to - outside) / static_cast<float>(from - outside);
  if (resize.filter == Filter::nearest)
    return {{std::min(static_cast<int64_t>(static_cast<float>(index) / growth), from - 1), 1}};
  const float half = corners ? 0 : 0.5F;
  const double centre = (static_cast<float>(index) + half) / growth - half;
  const bool antialiased = resize.filter == Filter::antialiased;
  const double width = antialiased ? std::max(1.0, 1.0 / growth) : 1;
  std::vector<Tap> taps;
  for (int64_t i = std::llround(centre - 2 * width); i <= std::llround(centre + 2 * width); ++i) {
    const int64_t inside = std::clamp<int64_t>(i, 0, from - 1);
    const double weight =
        filter_weight(resize.filter, std::abs(static_cast<double>(i) - centre) / width);
    if (weight != 0 && (inside == i || !antialiased)) taps.push_back({inside, weight});
  }
  return taps;
}

}  // namespace

void unfold(const Call& call) {
  const auto unfold = call.parameters.as<UnfoldParameters>();
  const auto& axes = unfold.axes;
  const Tensor& x = call.inputs[0];
  const int64_t depth = call.output.shape[3] / (x.shape[3] / unfold.channels);
  for_each_row(call.output, [&](RowIndex at) {
    int64_t column = 0;
    for_each_index(
        {axes[0].size, axes[1].size, axes[2].size, unfold.channels}, [&](const Index& tap) {
          const Index from{covered(axes[0], at.i1, tap[0]), covered(axes[1], at.i2, tap[1]),
                           covered(axes[2], at.i3 % depth, tap[2]),
                           at.i3 / depth * unfold.channels + tap[3]};
          set_element(call.output, {column++, at.i1, at.i2, at.i3}, element(x, from));
        });
  });
}

void fold(const Call& call) {
  const auto axes = call.parameters.as<WindowParameters>().axes;
  const Shape& shape = call.output.shape;
  std::vector<double> sums(call.output.elements());
  const auto sum_at = [&](const Index& at) -> double& {
    return sums[at[0] + shape[0] * (at[1] + shape[1] * (at[2] + shape[2] * at[3]))];
  };
  for_each_row(call.inputs[0], [&](RowIndex at) {
    int64_t column = 0;
    for_each_index({axes[0].size, axes[1].size, shape[2], 1}, [&](const Index& tap) {
      const double value = element(call.inputs[0], {column++, at.i1, at.i2, at.i3});
      const Index to{covered(axes[0], at.i1, tap[0]), covered(axes[1], at.i2, tap[1]), tap[2],
                     at.i3};
      if (contains(call.output, to)) sum_at(to) += value;
    });
  });
  set_elements(call.output, sum_at);
}

void convolve_channels(const Call& call) {
  const auto axes = call.parameters.as<WindowParameters>().axes;
  set_elements(call.output, [&](const Index& at) {
    double sum = 0;
    for_each_index({axes[0].size, axes[1].size, 1, 1}, [&](const Index& tap) {
      const Index from{covered(axes[0], at[0], tap[0]), covered(axes[1], at[1], tap[1]), at[2],
                       at[3]};
      sum += element(call.inputs[0], from) * element(call.inputs[1], {tap[0], tap[1], at[2]});
    });
    return sum;
  });
}

void pool(const Call& call) {
  const auto pool = call.parameters.as<PoolParameters>();
  const auto& axes = pool.axes;
  set_elements(call.output, [&](const Index& at) {
    double sum = 0;
    double count = 0;
    double peak = std::numeric_limits<float>::lowest();
    // Only the part of the window that lies in the input, since a margin may be vast.
    Index first{0, 0, at[2], at[3]};
    Shape inside{1, 1, 1, 1};
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t start = covered(axes[axis], at[axis], 0);
      first[axis] = std::max<int64_t>(start, 0);
      const int64_t end = std::min<int64_t>(start + axes[axis].size, call.inputs[0].shape[axis]);
      inside[axis] = std::max<int64_t>(end - first[axis], 0);
    }
    for_each_index(inside, [&](const Index& tap) {
      const double value =
          element(call.inputs[0], {first[0] + tap[0], first[1] + tap[1], at[2], at[3]});
      peak = std::fmax(peak, value);
      sum += value;
      ++count;
    });
    if (pool.pooling == Pooling::mean) count = static_cast<double>(axes[0].size) * axes[1].size;
    return pool.pooling == Pooling::maximum ? peak : sum / std::max(count, 1.0);
  });
}

void resize(const Call& call) {
  const auto resize = call.parameters.as<ResizeParameters>();
  const Tensor& x = call.inputs[0];
  set_elements(call.output, [&](const Index& at) {
    const auto taps = [&](int axis) {
      return taps_of(axis < 2 ? resize : ResizeParameters{Filter::nearest}, at[axis], x.shape[axis],
                     call.output.shape[axis]);
    };
    const int64_t i2 = taps(2)[0].index;
    const int64_t i3 = taps(3)[0].index;
    double sum = 0;
    double total = 0;
    for (const Tap& row : taps(1)) {
      for (const Tap& column : taps(0)) {
        sum += row.weight * column.weight * element(x, {column.index, row.index, i2, i3});
        total += row.weight * column.weight;
      }
    }
    return sum / total;
  });
}

}  // namespace outboard::cpu::reference
