// Operations on one row at a time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/cpu/reference/kernels.h"

namespace outboard::cpu::reference {

void norm(const Call& call) {
  const double epsilon = call.parameters.as<NormParameters>().epsilon;
  for_each_row(call.output, [&](RowIndex at) {
    std::vector<float> x = read_row(call.inputs[0], at);
    const auto count = static_cast<double>(x.size());
    const double mean =
        call.op == Op::layer_norm ? std::accumulate(x.begin(), x.end(), 0.0) / count : 0;
    double squares = 0;
    for (const float value : x) squares += (value - mean) * (value - mean);
    const double deviation = std::sqrt(squares / count + epsilon);
    for (float& value : x) value = static_cast<float>((value - mean) / deviation);
    write_row(call.output, at, x);
  });
}

void rope(const Call& call) {
  const auto rope = call.parameters.as<RopeParameters>();
  const int pairs = rope.rotated / 2;
  const std::vector<float> divisors =
      call.inputs[2] ? read_row(call.inputs[2], {}) : std::vector<float>(pairs, 1);
  const double ramp_length = std::max(0.001F, rope.ramp_end - rope.ramp_begin);
  for_each_row(call.output, [&](RowIndex at) {
    std::vector<float> x = read_row(call.inputs[0], at);
    const auto position = load<int32_t>(call.inputs[1].data + at.i2 * sizeof(int32_t));
    for (int pair = 0; pair < pairs; ++pair) {
      const double plain = position * std::pow(rope.base, -1.0 * pair / pairs) / divisors[pair];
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

}  // namespace outboard::cpu::reference
