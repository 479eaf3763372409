// Softmax, alone and inside attention.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "device/cpu/reference/kernels.h"

namespace outboard::cpu::reference {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

double slope(double max_bias, int64_t head, int64_t heads) {
  const auto power = static_cast<double>(std::bit_floor(static_cast<uint64_t>(heads)));
  const auto index = static_cast<double>(head);
  return index < power ? std::pow(std::exp2(-max_bias / power), index + 1)
                       : std::pow(std::exp2(-max_bias / 2 / power), 2 * (index - power) + 1);
}

// Turns the products of row `at` into probabilities. Inputs from `mask_index` are mask and sinks.
void normalise(std::vector<double>& scores, const Call& call, int mask_index, RowIndex at) {
  const auto softmax = call.parameters.as<SoftmaxParameters>();
  for (double& score : scores) {
    score *= softmax.scale;
    if (softmax.soft_cap != 0) score = softmax.soft_cap * std::tanh(score / softmax.soft_cap);
  }
  if (const Tensor& mask = call.inputs[mask_index]) {
    const std::vector<float> bias = read_row(mask, at);
    const double factor = slope(softmax.max_bias, at.i2, call.inputs[0].shape[2]);
    for (size_t i = 0; i < scores.size(); ++i) {
      scores[i] = bias[i] == kMasked ? kMasked : scores[i] + factor * bias[i];
    }
  }
  for (int64_t cell = 0; cell < std::ssize(scores); ++cell) {
    if (softmax.visible == Visible::causal && cell > at.i1 + softmax.past) scores[cell] = kMasked;
  }
  const Tensor& sinks = call.inputs[mask_index + 1];
  const double sink = sinks ? load<float>(sinks.data + at.i2 * sizeof(float)) : kMasked;
  const double peak = std::max(sink, std::ranges::max(scores));
  const auto weight = [&](double score) { return score == kMasked ? 0 : std::exp(score - peak); };
  double total = weight(sink);
  for (const double score : scores) total += weight(score);
  for (double& score : scores) score = total == 0 ? 0 : weight(score) / total;
}

}  // namespace

void softmax(const Call& call) {
  for_each_row(call.output, [&](RowIndex at) {
    const std::vector<float> x = read_row(call.inputs[0], at);
    std::vector<double> scores(x.begin(), x.end());
    normalise(scores, call, 1, at);
    write_row(call.output, at, std::vector<float>(scores.begin(), scores.end()));
  });
}

void attention(const Call& call) {
  const Tensor& q = call.inputs[0];
  for_each_matrix(q, [&](RowIndex at) {
    const Matrix keys = read_matrix(call.inputs[1], shared_row(call.inputs[1], 0, q, at));
    const Matrix values = read_matrix(call.inputs[2], shared_row(call.inputs[2], 0, q, at));
    for (; at.i1 < q.shape[1]; ++at.i1) {
      const std::vector<float> query = read_row(q, at);
      std::vector<double> scores;
      for (const auto& key : keys) scores.push_back(dot(query, key));
      normalise(scores, call, 3, at);
      std::vector<double> sum(call.output.columns());
      for (size_t cell = 0; cell < scores.size(); ++cell) {
        const double probability = scores[cell];
        if (probability == 0) continue;
        for (size_t i = 0; i < sum.size(); ++i) sum[i] += probability * values[cell][i];
      }
      write_row(call.output, {at.i2, at.i1, at.i3}, std::vector<float>(sum.begin(), sum.end()));
    }
  });
}

}  // namespace outboard::cpu::reference
