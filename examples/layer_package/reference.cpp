#include "layer_package/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layer_package/model.h"
#include "tensor/float16.h"

namespace outboard::example {
namespace {

using layer_package::Shift;

struct Map {
  Map(int columns, int rows, int depth)
      : width(columns), height(rows), channels(depth), values(int64_t{columns} * rows * depth) {}

  int64_t start(int x, int y) const { return (int64_t{y} * width + x) * channels; }
  float* token(int x, int y) { return &values[start(x, y)]; }
  const float* token(int x, int y) const { return &values[start(x, y)]; }

  int width, height, channels;
  std::vector<float> values;
};

Map sum_of(Map left, const Map& right) {
  std::ranges::transform(left.values, right.values, left.values.begin(), std::plus());
  return left;
}

Map repeated(const Map& map) {
  Map result(2 * map.width, 2 * map.height, map.channels);
  for (int y = 0; y < result.height; ++y) {
    for (int x = 0; x < result.width; ++x)
      std::copy_n(map.token(x / 2, y / 2), map.channels, result.token(x, y));
  }
  return result;
}

Map squares_joined(const Map& map) {
  Map result(map.width / 2, map.height / 2, 4 * map.channels);
  for (int y = 0; y < map.height; ++y) {
    for (int x = 0; x < map.width; ++x) {
      std::copy_n(map.token(x, y), map.channels,
                  result.token(x / 2, y / 2) + (y % 2 * 2 + x % 2) * map.channels);
    }
  }
  return result;
}

class ReferenceLayer {
 public:
  ReferenceLayer(const layer_package::Layer& layer, ThreadPool& pool)
      : shape_(shape_named(layer.name.c_str())), layout_(weight_layout(shape_)), pool_(pool) {
    require(shape_.name != nullptr && layer.weights.size() == layout_.count * sizeof(uint16_t),
            "{} is not a layer of the example packages", layer.name);
    for (int index = 0; index < layout_.count; ++index)
      weights_.push_back(load_f16(&layer.weights[index * sizeof(uint16_t)]));
  }

  /// Encoders add to `skips`, and decoders take from it.
  Map run(const Map& input, std::vector<Map>& skips, Shift shift) const {
    Map x = apply(layout_.embed, input);
    if (shape_.kind == Kind::decoder) {
      x = sum_of(repeated(x), skips.back());
      skips.pop_back();
    }
    const Map qkv = apply(layout_.qkv, normalised(layout_.before_attention, x));
    x = sum_of(apply(layout_.project, attended(qkv, shift)), x);
    Map hidden = apply(layout_.expand, normalised(layout_.before_expansion, x));
    const float factor = std::sqrt(2 / std::numbers::pi_v<float>);
    for (float& v : hidden.values) v *= (1 + std::tanh(factor * (v + 0.044715F * v * v * v))) / 2;
    x = sum_of(apply(layout_.contract, hidden), x);
    if (shape_.kind != Kind::encoder) return apply(layout_.finish, x);
    skips.push_back(x);
    return apply(layout_.finish, squares_joined(x));
  }

 private:
  template <typename Task>
  void for_each_token(const Map& map, const Task& task) const {
    pool_.for_each(map.height, [&](int64_t y) {
      for (int x = 0; x < map.width; ++x) task(x, static_cast<int>(y));
    });
  }

  static float dot(const float* left, const float* right, int count) {
    return std::inner_product(left, left + count, right, 0.0F);
  }

  Map apply(const Linear& linear, const Map& map) const {
    Map result(map.width, map.height, linear.outputs);
    for_each_token(map, [&](int x, int y) {
      for (int output = 0; output < linear.outputs; ++output) {
        result.token(x, y)[output] =
            weights_[linear.bias + output] +
            dot(&weights_[linear.matrix + output * linear.inputs], map.token(x, y), linear.inputs);
      }
    });
    return result;
  }

  Map normalised(const Norm& norm, Map map) const {
    const int count = map.channels;
    for_each_token(map, [&](int x, int y) {
      float* token = map.token(x, y);
      const float mean = std::accumulate(token, token + count, 0.0F) / static_cast<float>(count);
      for (int c = 0; c < count; ++c) token[c] -= mean;
      const float spread = std::sqrt(dot(token, token, count) / count + kNormEpsilon);
      for (int c = 0; c < count; ++c)
        token[c] = token[c] / spread * weights_[norm.gain + c] + weights_[norm.bias + c];
    });
    return map;
  }

  void attend_with_head(const Map& qkv, Shift shift, int x, int y, int head, float* mixed) const {
    const int left = x - (x + shift.x) % kSide;
    const int top = y - (y + shift.y) % kSide;
    const int first = 3 * head * kHeadChannels;
    const float* biases = &weights_[layout_.position_bias + head * kOffsets + kOffsets / 2];
    double total = 0;  // Wide enough that no score needs to be subtracted first.
    double sums[kHeadChannels] = {};
    for (int row = std::max(top, 0); row < std::min(top + kSide, qkv.height); ++row) {
      for (int column = std::max(left, 0); column < std::min(left + kSide, qkv.width); ++column) {
        const float* key = qkv.token(column, row) + first + kHeadChannels;
        const double share =
            std::exp(dot(qkv.token(x, y) + first, key, kHeadChannels) / std::sqrt(kHeadChannels) +
                     biases[(y - row) * (2 * kSide - 1) + x - column]);
        total += share;
        for (int c = 0; c < kHeadChannels; ++c) sums[c] += share * key[kHeadChannels + c];
      }
    }
    for (int c = 0; c < kHeadChannels; ++c) mixed[c] = static_cast<float>(sums[c] / total);
  }

  Map attended(const Map& qkv, Shift shift) const {
    Map result(qkv.width, qkv.height, shape_.core);
    for_each_token(qkv, [&](int x, int y) {
      for (int head = 0; head < shape_.core / kHeadChannels; ++head)
        attend_with_head(qkv, shift, x, y, head, result.token(x, y) + head * kHeadChannels);
    });
    return result;
  }

  LayerShape shape_;
  WeightLayout layout_;
  std::vector<float> weights_;
  ThreadPool& pool_;
};

// K's innermost layer has its own cycle, and each level outwards doubles the shifts of the last.
Shift shift_of(const layer_package::Network& network, int layer, int phase) {
  const Shift recorded = network.layers[layer].shift;
  if (network.preset->name == "M") return {recorded.x ^ (2 * phase), recorded.y};
  constexpr int kInnermost = 5;
  constexpr Shift kCycle[] = {{0, 2}, {5, 6}, {4, 0}, {1, 4}, {7, 5}, {2, 1}, {3, 7}, {6, 3}};
  Shift shift = kCycle[phase];
  for (int level = std::abs(layer - kInnermost); level > 0; --level)
    shift = {(2 * shift.x + 4) % kSide, (2 * shift.y + 4) % kSide};
  return shift;
}

}  // namespace

std::vector<uint16_t> reference_output(const layer_package::Network& network,
                                       layer_package::Extent grid, int phase,
                                       std::span<const uint16_t> input) {
  require(phase >= 0 && phase < network.preset->phases, "there is no phase {}", phase);
  Map map(grid.width, grid.height, shape_named(network.layers[0].name.c_str()).input);
  require(input.size() >= map.values.size(), "the input has {} values, and needs {}", input.size(),
          map.values.size());
  std::ranges::transform(input.first(map.values.size()), map.values.begin(),
                         [](uint16_t bits) { return f16_to_float(bits); });
  ThreadPool pool;
  std::vector<Map> skips;
  for (int layer = 0; layer < std::ssize(network.layers); ++layer)
    map = ReferenceLayer(network.layers[layer], pool)
              .run(map, skips, shift_of(network, layer, phase));
  std::vector<uint16_t> output(map.values.size());
  std::ranges::transform(map.values, output.begin(), [](float x) { return float_to_f16(x); });
  return output;
}

Difference difference_between(std::span<const uint16_t> found, std::span<const uint16_t> expected) {
  Difference difference;
  for (size_t index = 0; index < expected.size(); ++index) {
    const float gap = std::abs(f16_to_float(found[index]) - f16_to_float(expected[index]));
    if (!std::isfinite(gap)) return {INFINITY, index};
    if (gap > difference.largest) difference = {gap, index};
  }
  return difference;
}

}  // namespace outboard::example
