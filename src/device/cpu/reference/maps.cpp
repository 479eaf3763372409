// Operations on maps whose channels run fastest.
#include <algorithm>
#include <cmath>

#include "device/cpu/reference/kernels.h"

namespace outboard::cpu::reference {
namespace {

struct WindowToken {
  int64_t x;  // In the window.
  int64_t y;
  RowIndex at;  // In the map.
  std::array<bool, 2> wrapped;
  std::vector<float> qkv;
};

std::vector<WindowToken> window_at(const Tensor& qkv, int size, RowIndex corner) {
  std::vector<WindowToken> tokens;
  for_each_index({size, size, 1, 1}, [&](const Index& place) {
    const int64_t x = corner.i1 + place[0];
    const int64_t y = corner.i2 + place[1];
    const RowIndex at{x % qkv.shape[1], y % qkv.shape[2], corner.i3};
    tokens.push_back({place[0], place[1], at, {at.i1 != x, at.i2 != y}, read_row(qkv, at)});
  });
  return tokens;
}

// All heads' results for one query.
std::vector<float> attend_to(const Call& call, const WindowToken& query,
                             std::span<const WindowToken> keys) {
  const auto window = call.parameters.as<WindowAttentionParameters>();
  const int64_t heads = call.inputs[1].columns();
  const int64_t size = call.output.columns() / heads;
  const auto length = [&](std::span<const float> values) {
    if (window.scores == Scores::dot) return 1.0;
    return std::max<double>(std::sqrt(dot(values, values)), kLeastLength);
  };
  std::vector<float> results;
  for (int64_t head = 0; head < heads; ++head) {
    const auto part = [&](const WindowToken& token, int index) {
      return std::span(token.qkv).subspan((index * heads + head) * size, size);
    };
    const auto q = part(query, 0);
    const double scale = element(call.inputs[1], {head}) / length(q);
    std::vector<double> logits;
    for (const WindowToken& key : keys) {
      const int64_t reach = window.size - 1;
      const int64_t offset = (query.y - key.y + reach) * (2 * reach + 1) + query.x - key.x + reach;
      const double bias = call.inputs[2] ? element(call.inputs[2], {head, offset}) : 0;
      logits.push_back(scale * dot(q, part(key, 1)) / length(part(key, 1)) + bias -
                       (query.wrapped == key.wrapped ? 0 : window.penalty));
    }
    const double peak = std::ranges::max(logits);
    double total = 0;
    std::vector<double> sums(size);
    for (size_t i = 0; i < keys.size(); ++i) {
      const double weight = std::exp(logits[i] - peak);
      total += weight;
      for (int64_t j = 0; j < size; ++j) sums[j] += weight * part(keys[i], 2)[j];
    }
    for (const double sum : sums) results.push_back(static_cast<float>(sum / total));
  }
  return results;
}

}  // namespace

void convolve(const Call& call) {
  const auto axes = call.parameters.as<WindowParameters>().axes;
  const Tensor& x = call.inputs[0];
  const Tensor& filters = call.inputs[1];
  const int64_t depth = filters.columns();
  const int64_t count = filters.shape[3];
  const int64_t filters_per_group = count / (x.columns() / depth);
  Matrix taps;
  for_each_row(filters, [&](RowIndex at) { taps.push_back(read_row(filters, at)); });
  for_each_row(call.output, [&](RowIndex at) {
    std::vector<double> sums(count);
    for_each_index({axes[0].size, axes[1].size, 1, 1}, [&](const Index& tap) {
      const RowIndex from{covered(axes[0], at.i1, tap[0]), covered(axes[1], at.i2, tap[1]), at.i3};
      if (!contains(x, {0, from.i1, from.i2, from.i3})) return;
      const std::vector<float> row = read_row(x, from);
      for (int64_t k = 0; k < count; ++k) {
        sums[k] += dot(std::span(row).subspan(k / filters_per_group * depth, depth),
                       taps[(k * axes[1].size + tap[1]) * axes[0].size + tap[0]]);
      }
    });
    for (int64_t k = 0; k < count; ++k) {
      const double bias = call.inputs[2] ? element(call.inputs[2], {k}) : 0;
      set_element(call.output, {k, at.i1, at.i2, at.i3}, sums[k] + bias);
    }
  });
}

void window_attention(const Call& call) {
  const auto window = call.parameters.as<WindowAttentionParameters>();
  for_each_row(call.output, [&](RowIndex at) {
    if (at.i1 % window.size != window.shift || at.i2 % window.size != window.shift) return;
    const std::vector<WindowToken> tokens = window_at(call.inputs[0], window.size, at);
    for (const WindowToken& query : tokens)
      write_row(call.output, query.at, attend_to(call, query, tokens));
  });
}

void pooled_attention(const Call& call) {
  const int size = call.parameters.as<WindowAttentionParameters>().size;
  for_each_row(call.output, [&](RowIndex at) {
    const std::vector<WindowToken> tokens = window_at(call.inputs[0], size, at);
    std::vector<double> sums(call.output.columns());
    for (const WindowToken& query : tokens)
      std::ranges::transform(sums, attend_to(call, query, tokens), sums.begin(), std::plus<>());
    for (int64_t i = 0; i < std::ssize(sums); ++i)
      set_element(call.output, {i, at.i1, at.i2, at.i3}, sums[i] / (size * size));
  });
}

}  // namespace outboard::cpu::reference
