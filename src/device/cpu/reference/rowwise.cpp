// Operations on one row at a time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/cpu/reference/kernels.h"

namespace outboard::cpu::reference {
namespace {

struct Frequency {
  int64_t axis;  // Of the position that it multiplies.
  int rank;
};

Frequency frequency_of(const RopeParameters& rope, int pair) {
  if (rope.axes == RopeAxes::one) return {0, pair};
  int place = pair % std::accumulate(rope.sections.begin(), rope.sections.end(), 0);
  if (rope.axes == RopeAxes::interleaved)
    return {place < int64_t{3} * rope.sections[place % 3] ? place % 3 : 3, pair};
  int axis = 0;
  while (place >= rope.sections[axis]) place -= rope.sections[axis++];
  return {axis, rope.axes == RopeAxes::restarting ? place : pair};
}

double reduce_row(Reduction reduction, const std::vector<float>& x) {
  const bool adds = reduction == Reduction::sum || reduction == Reduction::mean;
  double result = adds ? 0 : NAN;
  for (const double value : x) {
    if (adds) result += value;
    if (reduction >= Reduction::maximum_or_nan && std::isnan(value)) return value;
    if (reduction == Reduction::maximum || reduction == Reduction::maximum_or_nan)
      result = std::fmax(result, value);
    if (reduction == Reduction::minimum || reduction == Reduction::minimum_or_nan)
      result = std::fmin(result, value);
  }
  return reduction == Reduction::mean ? result / static_cast<double>(x.size()) : result;
}

}  // namespace

void norm(const Call& call) {
  const double epsilon = call.parameters.as<NormParameters>().epsilon;
  for_each_row(call.output, [&](RowIndex at) {
    std::vector<float> x = read_row(call.inputs[0], at);
    const auto count = static_cast<double>(x.size());
    const double mean =
        call.op == Op::layer_norm ? std::accumulate(x.begin(), x.end(), 0.0) / count : 0;
    double squares = 0;
    for (const float value : x) squares += (value - mean) * (value - mean);
    const double deviation = call.op == Op::l2_norm ? std::max(std::sqrt(squares), epsilon)
                                                    : std::sqrt(squares / count + epsilon);
    for (float& value : x) value = static_cast<float>((value - mean) / deviation);
    write_row(call.output, at, x);
  });
}

void rope(const Call& call) {
  const auto rope = call.parameters.as<RopeParameters>();
  const int pairs = rope.rotated / 2;
  const std::vector<float> divisors =
      call.inputs[2] ? read_row(call.inputs[2], {}) : std::vector<float>(pairs, 1);
  const double sense = rope.sense == RopeSense::forward ? 1 : -1;
  const double ramp_length = std::max(0.001F, rope.ramp_end - rope.ramp_begin);
  for_each_row(call.output, [&](RowIndex at) {
    std::vector<float> x = read_row(call.inputs[0], at);
    for (int pair = 0; pair < pairs; ++pair) {
      const auto [axis, rank] = frequency_of(rope, pair);
      const double position = sense * load<int32_t>(address_of(call.inputs[1], {at.i2, axis}));
      const double plain = position * std::pow(rope.base, -1.0 * rank / pairs) / divisors[pair];
      const double ramp = 1 - std::clamp((1.0 * pair - rope.ramp_begin) / ramp_length, 0.0, 1.0);
      const double angle =
          std::lerp(plain * rope.frequency_scale, plain, ramp * rope.extrapolation);
      const int first = rope.pairs == RopePairs::adjacent ? 2 * pair : pair;
      const int second = first + (rope.pairs == RopePairs::adjacent ? 1 : pairs);
      const double real = x[first] * rope.magnitude;
      const double imaginary = x[second] * rope.magnitude;
      x[first] = static_cast<float>(real * std::cos(angle) - imaginary * std::sin(angle));
      x[second] = static_cast<float>(real * std::sin(angle) + imaginary * std::cos(angle));
    }
    write_row(call.output, at, x);
  });
}

void reduce(const Call& call) {
  const Reduction reduction = call.parameters.as<ReduceParameters>().reduction;
  set_elements(call.output, [&](const Index& at) {
    return reduce_row(reduction, read_row(call.inputs[0], {at[1], at[2], at[3]}));
  });
}

void running_sum(const Call& call) {
  double sum = 0;
  set_elements(call.output, [&](const Index& at) {
    sum = (at[0] == 0 ? 0 : sum) + element(call.inputs[0], at);
    return sum;
  });
}

void argsort(const Call& call) {
  const Order order = call.parameters.as<SortParameters>().order;
  const bool ascending = order == Order::ascending || order == Order::nan_then_ascending;
  for_each_row(call.output, [&](RowIndex at) {
    const std::vector<float> x = read_row(call.inputs[0], at);
    std::vector<int32_t> columns(x.size());
    std::iota(columns.begin(), columns.end(), 0);
    std::ranges::stable_sort(columns, [&](int32_t left, int32_t right) {
      if (std::isnan(x[left]) != std::isnan(x[right]))
        return std::isnan(x[order >= Order::nan_then_ascending ? left : right]);
      return ascending ? x[left] < x[right] : x[left] > x[right];
    });
    for (int64_t i = 0; i < call.output.columns(); ++i)
      store(address_of(call.output, {i, at.i1, at.i2, at.i3}), columns[i]);
  });
}

}  // namespace outboard::cpu::reference
