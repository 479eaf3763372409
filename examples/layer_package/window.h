// One block's work on one window. Tokens stay in shared memory as f16, and sums are f32.
#pragma once

#include "layer_package/model.h"
#include "layer_package/parameters.h"
#include "layer_package/platform.h"
#include "tensor/float16.h"

namespace outboard::example {

/// One channel of four tokens that lie side by side.
struct alignas(8) Quad {
  uint16_t tokens[4];
};

struct alignas(16) FourWeights {
  float outputs[4];
};

inline constexpr int kScratchChannels = 4 * kHeadChannels;  ///< A head's q, k, v and result.

/// In f16 values. The widest layer takes all of the 48 KiB that a kernel may declare.
constexpr int shared_values(LayerShape shape) {
  const int staged = shape.input > shape.core ? shape.input : shape.core;
  return (shape.core + staged + kScratchChannels) * kWindowTokens;
}

/// The parts of a layer. One with post steps runs each as a kernel, and keeps x in its result.
enum class Step { whole, embed, attend, feed_forward, finish };

/// Its three areas of shared memory are [channel][token].
class Window {
 public:
  EXAMPLE_DEVICE Window(const LayerShape& shape, const WeightLayout& layout,
                        const Arguments& arguments, const float* prepared, uint16_t* shared,
                        Team team, int column, int row)
      : shape_(shape),
        layout_(layout),
        arguments_(arguments),
        weights_(prepared),
        x_(shared),
        scratch_(x_ + shape.core * kWindowTokens),
        staged_(scratch_ + kScratchChannels * kWindowTokens),
        team_(team),
        left_(column * kSide - arguments.shift_x),
        top_(row * kSide - arguments.shift_y) {}

  EXAMPLE_DEVICE void run(Step step) const {
    const bool whole = step == Step::whole;
    if (whole || step == Step::embed) {
      embed();
    } else {
      fetch(x_, arguments_.result, shape_.core, 1);
    }
    if (whole || step == Step::attend) attend();
    if (whole || step == Step::feed_forward) feed_forward();
    if (whole || step == Step::finish) {
      finish();
    } else {
      keep(arguments_.result);
    }
  }

 private:
  /// Some rows and columns of a linear map.
  struct Part {
    int first_input, inputs;
    int first_output, outputs;
  };

  EXAMPLE_DEVICE static uint16_t& at(uint16_t* area, int channel, int token) {
    return area[channel * kWindowTokens + token];
  }
  EXAMPLE_DEVICE static float value(uint16_t* area, int channel, int token) {
    return f16_to_float(at(area, channel, token));
  }

  /// The token's index in a grid that is `coarser` times as coarse, or -1 if it is over the edge.
  EXAMPLE_DEVICE int place_of(int token, int coarser) const {
    const int x = left_ + token % kSide;
    const int y = top_ + token / kSide;
    if (x < 0 || y < 0 || x >= arguments_.width || y >= arguments_.height) return -1;
    return y / coarser * (arguments_.width / coarser) + x / coarser;
  }

  EXAMPLE_DEVICE void fetch(uint16_t* area, const uint16_t* from, int channels, int coarser) const {
    team_.for_each(channels * kWindowTokens, [&](int index) {
      const int token = index % kWindowTokens;
      const int channel = index / kWindowTokens;
      const int64_t place = place_of(token, coarser);
      at(area, channel, token) = place < 0 ? 0 : from[place * channels + channel];
    });
  }

  EXAMPLE_DEVICE void keep(uint16_t* to) const {
    team_.for_each(shape_.core * kWindowTokens, [&](int index) {
      const int token = index / shape_.core;
      const int channel = index % shape_.core;
      const int64_t place = place_of(token, 1);
      if (place >= 0) to[place * shape_.core + channel] = at(x_, channel, token);
    });
  }

  /// Calls `take(output, token, sum)`, counting outputs from the part's first. `from` is
  /// [part.inputs][tokens]. The part with the first inputs brings the bias.
  template <typename Take>
  EXAMPLE_DEVICE void multiply(const Linear& linear, Part part, const uint16_t* from, int tokens,
                               const Take& take) const {
    team_.for_each(tokens / 4 * (part.outputs / 4), [&](int tile) {
      const int token = tile % (tokens / 4) * 4;
      const int output = tile / (tokens / 4) * 4;
      const float* matrix =
          weights_ + linear.matrix + part.first_input * linear.outputs + part.first_output + output;
      float sums[4][4] = {};
      EXAMPLE_IN_FOURS
      for (int input = 0; input < part.inputs; ++input) {
        const auto quad = load<Quad>(from + input * tokens + token);
        const auto row = load<FourWeights>(matrix + input * linear.outputs);
        for (int t = 0; t < 4; ++t) {
          const float factor = f16_to_float(quad.tokens[t]);
          for (int o = 0; o < 4; ++o) sums[o][t] += factor * row.outputs[o];
        }
      }
      for (int o = 0; o < 4; ++o) {
        const float bias =
            part.first_input == 0 ? weights_[linear.bias + part.first_output + output + o] : 0;
        for (int t = 0; t < 4; ++t) take(output + o, token + t, sums[o][t] + bias);
      }
    });
  }

  EXAMPLE_DEVICE void add_product(const Linear& linear, int first_input, int inputs,
                                  const uint16_t* from) const {
    multiply(linear, {first_input, inputs, 0, shape_.core}, from, kWindowTokens,
             [&](int channel, int token, float sum) {
               at(x_, channel, token) = float_to_f16(value(x_, channel, token) + sum);
             });
  }

  EXAMPLE_DEVICE void embed() const {
    const bool decodes = shape_.kind == Kind::decoder;
    fetch(staged_, arguments_.input, shape_.input, decodes ? 2 : 1);
    if (decodes) {
      fetch(x_, arguments_.skip, shape_.core, 1);
    } else {
      team_.for_each(shape_.core * kWindowTokens, [&](int index) { x_[index] = 0; });
    }
    add_product(layout_.embed, 0, shape_.input, staged_);
  }

  EXAMPLE_DEVICE void stage_normalised(const Norm& norm) const {
    team_.for_each(kWindowTokens, [&](int token) {
      float sum = 0;
      float squares = 0;
      EXAMPLE_ROLLED
      for (int channel = 0; channel < shape_.core; ++channel) {
        const float x = value(x_, channel, token);
        sum += x;
        squares += x * x;
      }
      const float each = 1 / static_cast<float>(shape_.core);
      const float mean = sum * each;
      const float variance = squares * each - mean * mean;
      const float scale = inverse_root((variance > 0 ? variance : 0) + kNormEpsilon);
      EXAMPLE_ROLLED
      for (int channel = 0; channel < shape_.core; ++channel) {
        const float normal = (value(x_, channel, token) - mean) * scale;
        at(staged_, channel, token) =
            float_to_f16(normal * weights_[norm.gain + channel] + weights_[norm.bias + channel]);
      }
    });
  }

  /// A softmax in one pass: the sums so far are rescaled whenever the largest score grows.
  EXAMPLE_DEVICE void attend_from(int token, const float* position_bias) const {
    constexpr float kScale = 0.25F;
    static_assert(kScale * kScale * kHeadChannels == 1);
    float query[kHeadChannels];
    for (int c = 0; c < kHeadChannels; ++c) query[c] = kScale * value(scratch_, c, token);
    float mixed[kHeadChannels] = {};
    float largest = -1e30F;
    float total = 0;
    EXAMPLE_ROLLED
    for (int key = 0; key < kWindowTokens; ++key) {
      if (place_of(key, 1) < 0) continue;
      const int down = token / kSide - key / kSide + kSide - 1;
      const int across = token % kSide - key % kSide + kSide - 1;
      float score = position_bias[down * (2 * kSide - 1) + across];
      for (int c = 0; c < kHeadChannels; ++c)
        score += query[c] * value(scratch_, kHeadChannels + c, key);
      const float now_largest = score > largest ? score : largest;
      const float fading = exponential(largest - now_largest);
      const float share = exponential(score - now_largest);
      largest = now_largest;
      total = total * fading + share;
      for (int c = 0; c < kHeadChannels; ++c)
        mixed[c] = mixed[c] * fading + share * value(scratch_, 2 * kHeadChannels + c, key);
    }
    const float scale = reciprocal(total);
    for (int c = 0; c < kHeadChannels; ++c)
      at(scratch_, 3 * kHeadChannels + c, token) = float_to_f16(mixed[c] * scale);
  }

  EXAMPLE_DEVICE void attend() const {
    stage_normalised(layout_.before_attention);
    EXAMPLE_ROLLED
    for (int head = 0; head < shape_.core / kHeadChannels; ++head) {
      multiply(layout_.qkv, {0, shape_.core, 3 * head * kHeadChannels, 3 * kHeadChannels}, staged_,
               kWindowTokens, [&](int channel, int token, float sum) {
                 at(scratch_, channel, token) = float_to_f16(sum);
               });
      team_.for_each(kWindowTokens, [&](int token) {
        attend_from(token, weights_ + layout_.position_bias + head * kOffsets);
      });
      add_product(layout_.project, head * kHeadChannels, kHeadChannels,
                  &at(scratch_, 3 * kHeadChannels, 0));
    }
  }

  EXAMPLE_DEVICE void feed_forward() const {
    const int slice = shape_.core % 32 == 0 ? 64 : 32;  // Of the hidden channels, at one time.
    stage_normalised(layout_.before_expansion);
    EXAMPLE_ROLLED
    for (int first = 0; first < layout_.expand.outputs; first += slice) {
      multiply(layout_.expand, {0, shape_.core, first, slice}, staged_, kWindowTokens,
               [&](int channel, int token, float x) {
                 const float inner = 1.5957691F * (x + 0.044715F * x * x * x);  // GELU, by tanh.
                 at(scratch_, channel, token) =
                     float_to_f16(x * reciprocal(1 + exponential(-inner)));
               });
      add_product(layout_.contract, first, slice, scratch_);
    }
  }

  /// The first token of one of the window's 2 x 2 squares. An encoder's shifts are even, so these
  /// are the grid's squares too.
  EXAMPLE_DEVICE static int corner_of(int square) {
    return square / (kSide / 2) * 2 * kSide + square % (kSide / 2) * 2;
  }

  EXAMPLE_DEVICE void finish() const {
    constexpr int kSquares = kWindowTokens / 4;
    const bool merges = shape_.kind == Kind::encoder;
    if (merges) {
      keep(arguments_.kept);
      team_.for_each(shape_.core * kWindowTokens, [&](int index) {
        const int part = index / kSquares / shape_.core;
        const int token = corner_of(index % kSquares) + part / 2 * kSide + part % 2;
        staged_[index] = at(x_, index / kSquares % shape_.core, token);
      });
    }
    multiply(layout_.finish, {0, layout_.finish.inputs, 0, shape_.result}, merges ? staged_ : x_,
             merges ? kSquares : kWindowTokens, [&](int channel, int token, float sum) {
               const int64_t place = merges ? place_of(corner_of(token), 2) : place_of(token, 1);
               if (place >= 0)
                 arguments_.result[place * shape_.result + channel] = float_to_f16(sum);
             });
  }

  LayerShape shape_;
  WeightLayout layout_;
  Arguments arguments_;
  const float* weights_;
  uint16_t* x_;
  uint16_t* scratch_;
  uint16_t* staged_;  // The input of a product.
  Team team_;
  int left_;
  int top_;
};

}  // namespace outboard::example
