// The parts that all the networks are made of, and the nodes that each becomes.
#pragma once

#include <optional>

#include "models/swin/weights.h"

namespace outboard::swin {

/// Of the windows that tokens attend in.
inline constexpr int kWindow = 8;

struct Convolution {
  WeightId filters;
  WeightId bias;
  Window window;
  int enlarge = 1;  ///< Each input pixel is first repeated so often along both axes.
  float leak = 1;   ///< What a negative result is multiplied by.
  int shuffle = 1;  ///< Each result's channels then become a square of pixels with this side.
};

struct Norm {
  WeightId weight;
  WeightId bias;
};

struct Attention {
  Convolution qkv;
  WeightId scales;
  WeightId bias;
  WindowAttentionParameters window;
  Convolution output;
};

/// NGswin's vector for each window, from attention among neighbouring windows.
struct Context {
  Convolution unigram;
  Attention attention;
};

struct Block {
  std::optional<Context> context;
  bool norms_first = false;  ///< Before each branch; otherwise after it.
  Attention attention;
  Norm attention_norm;
  Convolution expand;
  Convolution contract;
  Norm mlp_norm;
};

/// Maps are f32 [channels, width, height]. Devices fuse these nodes in this order and no other.
class Composer {
 public:
  Composer(GraphBuilder& graph, const Weights& weights) : graph_(graph), weights_(weights) {}

  GraphBuilder& graph() { return graph_; }
  ValueId add(ValueId a, ValueId b) { return graph_.apply(Op::add, {a, b}); }
  ValueId subtract(ValueId x, WeightId vector);
  ValueId leaky(ValueId x, float leak);
  ValueId gelu(ValueId x);
  ValueId apply(const Convolution& layer, ValueId x);
  ValueId apply(const std::vector<Convolution>& layers, ValueId x);
  ValueId apply(const Norm& norm, ValueId x);
  ValueId apply(const Block& block, ValueId x);

  /// A new map with the size of `x` times `numerator / denominator`.
  ValueId map_like(ValueId x, int64_t channels, int64_t numerator = 1, int64_t denominator = 1);
  ValueId channels(ValueId x, int64_t first, int64_t count);

 private:
  ValueId view(WeightId id) { return weights_.view(graph_, id); }
  ValueId attend(Op op, const Attention& attention, ValueId x);
  ValueId with_context(const Context& context, ValueId x);
  ValueId repeat_pixels(ValueId x, int factor);
  ValueId shuffle(ValueId x, int factor);

  GraphBuilder& graph_;
  const Weights& weights_;
};

}  // namespace outboard::swin
