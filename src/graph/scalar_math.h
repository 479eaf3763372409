// The operations' formulas in float, for the fast kernels of every device. The reference kernels
// keep their own, in double, so that they can catch a mistake here.
#pragma once

#include <cmath>

#include "base/portable.h"
#include "graph/op.h"

namespace outboard {

OUTBOARD_PORTABLE float logistic(float x) { return 1 / (1 + expf(-x)); }

OUTBOARD_PORTABLE float softplus(float x) { return x > 20 ? x : log1pf(expf(x)); }
OUTBOARD_PORTABLE float hard_sigmoid(float x) { return fminf(1, fmaxf(0, x * (1 / 6.0F) + 0.5F)); }

/// GELU's tanh approximation is x times the logistic of this, as (1 + tanh(u)) / 2 is logistic(2u).
OUTBOARD_PORTABLE float gelu_argument(float x) {
  return 1.5957691216F * x * (1 + 0.044715F * x * x);
}

OUTBOARD_PORTABLE float maximum_or_nan(float a, float b) { return a > b || a != a ? a : b; }
OUTBOARD_PORTABLE float minimum_or_nan(float a, float b) { return a < b || a != a ? a : b; }

/// For the four reductions that pick an element.
OUTBOARD_PORTABLE float pick_extreme(Reduction reduction, float a, float b) {
  if (reduction == Reduction::maximum) return fmaxf(a, b);
  if (reduction == Reduction::minimum) return fminf(a, b);
  return reduction == Reduction::maximum_or_nan ? maximum_or_nan(a, b) : minimum_or_nan(a, b);
}

/// What pick_extreme never prefers.
OUTBOARD_PORTABLE float no_extreme(Reduction reduction) {
  if (reduction <= Reduction::minimum) return __builtin_nanf("");
  return reduction == Reduction::maximum_or_nan ? -__builtin_huge_valf() : __builtin_huge_valf();
}

OUTBOARD_PORTABLE float evaluate(Function function, float x) {
  switch (function) {
    case Function::abs: return fabsf(x);
    case Function::sign:
      return static_cast<float>(static_cast<int>(x > 0) - static_cast<int>(x < 0));
    case Function::negate: return -x;
    case Function::step: return x > 0 ? 1 : 0;
    case Function::tanh: return tanhf(x);
    case Function::elu: return x > 0 ? x : expm1f(x);
    case Function::relu: return x > 0 ? x : 0;
    case Function::sigmoid: return logistic(x);
    case Function::gelu: return x * logistic(gelu_argument(x));
    case Function::gelu_quick: return x * logistic(1.702F * x);
    case Function::gelu_erf: return 0.5F * x * (1 + erff(x * 0.70710678119F));
    case Function::silu: return x * logistic(x);
    case Function::exp: return expf(x);
    case Function::log: return logf(x);
    case Function::square: return x * x;
    case Function::sqrt: return sqrtf(x);
    case Function::sin: return sinf(x);
    case Function::cos: return cosf(x);
    case Function::expm1: return expm1f(x);
    case Function::softplus: return softplus(x);
    case Function::hard_sigmoid: return hard_sigmoid(x);
    case Function::hard_swish: return x * hard_sigmoid(x);
    case Function::floor: return floorf(x);
    case Function::ceil: return ceilf(x);
    case Function::round: return roundf(x);
    case Function::trunc: return truncf(x);
    case Function::round_even: return rintf(x);
    case Function::reciprocal: return 1 / x;
    case Function::rsqrt: return 1 / sqrtf(x);
    case Function::erf: return erff(x);
    case Function::log1p: return log1pf(x);
  }
  return x;
}

OUTBOARD_PORTABLE float clamped_gate(const ClampedGateParameters& clamped, float gate, float up) {
  const float limited = fminf(gate, clamped.limit);
  return limited * logistic(clamped.sharpness * limited) *
         (fmaxf(fminf(up, clamped.limit), -clamped.limit) + clamped.bias);
}

/// ALiBi's slopes fall geometrically over the first power of two of heads; the others lie between.
OUTBOARD_PORTABLE float alibi_slope(float max_bias, int head, int heads) {
  if (max_bias == 0) return 1;
  int power = 1;
  while (power <= heads / 2) power *= 2;
  const float steps =
      head < power ? static_cast<float>(head + 1) : static_cast<float>(head - power) + 0.5F;
  return exp2f(-max_bias * steps / static_cast<float>(power));
}

/// A score before its mask.
OUTBOARD_PORTABLE float scale_score(const SoftmaxParameters& softmax, float x) {
  const float scaled = x * softmax.scale;
  return softmax.soft_cap == 0 ? scaled : softmax.soft_cap * tanhf(scaled / softmax.soft_cap);
}

/// How many of the first cells a token may see.
OUTBOARD_PORTABLE int visible_cells(const SoftmaxParameters& softmax, int64_t token,
                                    int64_t cells) {
  const int64_t end = softmax.visible == Visible::all ? cells : token + softmax.past + 1;
  if (end < 0) return 0;
  return static_cast<int>(end < cells ? end : cells);
}

struct RopePair {
  int axis;  ///< Which of the token's positions turns it.
  int rank;  ///< Among the frequencies.
};

OUTBOARD_PORTABLE RopePair rope_pair(const RopeParameters& rope, int pair) {
  if (rope.axes == RopeAxes::one) return {0, pair};
  const auto [first, second, third, fourth] = rope.sections;
  const int place = pair % (first + second + third + fourth);
  if (rope.axes == RopeAxes::interleaved) {
    const int axis = place % 3;
    const int later_section = axis == 1 ? second : third;
    return {place / 3 < (axis == 0 ? first : later_section) ? axis : 3, pair};
  }
  RopePair found{0, place};
  if (place >= first) found = {1, place - first};
  if (place >= first + second) found = {2, place - first - second};
  if (place >= first + second + third) found = {3, place - first - second - third};
  return {found.axis, rope.axes == RopeAxes::restarting ? found.rank : pair};
}

/// The angle by which a pair turns for each position, before its divisor.
OUTBOARD_PORTABLE float rope_frequency(const RopeParameters& rope, int pair, int rank) {
  const auto index = static_cast<float>(pair);
  const float ramp = (index - rope.ramp_begin) / fmaxf(0.001F, rope.ramp_end - rope.ramp_begin);
  const float mix = (1 - fminf(1, fmaxf(0, ramp))) * rope.extrapolation;
  const float frequency =
      powf(rope.base, -2 * static_cast<float>(rank) / static_cast<float>(rope.rotated)) *
      (rope.frequency_scale * (1 - mix) + mix);
  return rope.sense == RopeSense::forward ? frequency : -frequency;
}

}  // namespace outboard
