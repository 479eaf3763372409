// What the example packages' kernels, weights and reference agree on.
//
// A buffer is f16, row after row, with a token's channels together. Every layer is one
// shifted-window transformer block between two linear maps:
//
//   x = embed(input) + skip           a decoder's input has half its resolution, and is repeated
//   x = x + project(attend(qkv(norm(x))))    within each window, with a bias by relative position
//   x = x + contract(gelu(expand(norm(x))))
//   result = finish(x)                an encoder also keeps x, and finishes 2 x 2 tokens as one
#pragma once

#include <cstdint>

namespace outboard::example {

inline constexpr int kSide = 8;  ///< Of a window.
inline constexpr int kWindowTokens = kSide * kSide;
inline constexpr int kHeadChannels = 16;
inline constexpr int kOffsets = (2 * kSide - 1) * (2 * kSide - 1);  ///< Between two of its tokens.
inline constexpr float kNormEpsilon = 1e-5F;

enum class Kind { encoder, level, decoder };

struct LayerShape {
  const char* name;
  Kind kind;
  int input;  ///< These three count channels.
  int core;
  int result;
};

// Plain arrays, which GPU compilers accept everywhere.
inline constexpr LayerShape kShapesOfM[] = {
    {"swin_enc1", Kind::encoder, 16, 32, 48}, {"swin_enc2", Kind::encoder, 48, 48, 64},
    {"swin_tube", Kind::level, 64, 64, 64},   {"swin_dec2", Kind::decoder, 64, 48, 48},
    {"swin_dec1", Kind::decoder, 48, 32, 24},
};

inline constexpr LayerShape kShapesOfK[] = {
    {"dltss_pwin_enc0_layer", Kind::encoder, 16, 32, 64},
    {"dltss_pwin_enc1_layer", Kind::encoder, 64, 64, 64},
    {"dltss_pwin_enc2_layer", Kind::encoder, 64, 64, 96},
    {"dltss_pwin_enc3_layer", Kind::encoder, 96, 96, 128},
    {"dltss_pwin_enc4_layer", Kind::encoder, 128, 128, 160},
    {"dltss_pwin_dec5_layer", Kind::level, 160, 160, 160},
    {"dltss_pwin_dec4_layer", Kind::decoder, 160, 128, 128},
    {"dltss_pwin_dec3_layer", Kind::decoder, 128, 96, 96},
    {"dltss_pwin_dec2_layer", Kind::decoder, 96, 64, 64},
    {"dltss_pwin_dec1_layer", Kind::decoder, 64, 64, 64},
    {"dltss_pwin_dec0_layer", Kind::decoder, 64, 32, 40},
};

constexpr bool is_named(const LayerShape& shape, const char* name) {
  int at = 0;
  while (name[at] != '\0' && name[at] == shape.name[at]) ++at;
  return name[at] == shape.name[at];
}

/// The name is null if there is no such layer.
constexpr LayerShape shape_named(const char* name) {
  for (const LayerShape& shape : kShapesOfM) {
    if (is_named(shape, name)) return shape;
  }
  for (const LayerShape& shape : kShapesOfK) {
    if (is_named(shape, name)) return shape;
  }
  return {};
}

/// A matrix, [outputs][inputs] in the file, and then a bias for each output.
struct Linear {
  int matrix;
  int bias;
  int inputs;
  int outputs;
};

struct Norm {
  int gain;
  int bias;
};

/// Where each part starts in a layer's weights, which are all f16.
struct WeightLayout {
  Linear embed;
  Linear qkv;  ///< Its outputs are, for each head, its queries, keys and values.
  Linear project, expand, contract;
  Linear finish;  ///< An encoder's inputs are four tokens in reading order.
  Norm before_attention, before_expansion;
  int position_bias;  ///< [heads][kOffsets], by the query's position less the key's.
  int count;
};

constexpr WeightLayout weight_layout(LayerShape shape) {
  int count = 0;
  const auto take = [&](int values) { return (count += values) - values; };
  const auto linear = [&](int inputs, int outputs) {
    return Linear{take(inputs * outputs), take(outputs), inputs, outputs};
  };
  const int core = shape.core;
  return {linear(shape.input, core),
          linear(core, 3 * core),
          linear(core, core),
          linear(core, 2 * core),
          linear(2 * core, core),
          linear(shape.kind == Kind::encoder ? 4 * core : core, shape.result),
          {take(core), take(core)},
          {take(core), take(core)},
          take(core / kHeadChannels * kOffsets),
          count};
}

}  // namespace outboard::example
