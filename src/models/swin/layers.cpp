#include "models/swin/layers.h"

namespace outboard::swin {

ValueId Composer::subtract(ValueId x, WeightId vector) {
  return graph_.apply(Op::subtract, {x, view(vector)});
}

ValueId Composer::leaky(ValueId x, float leak) {
  const ValueId leaked = graph_.apply(Op::scale, {x}, Parameters::of(ScaleParameters{leak}));
  return graph_.apply(Op::maximum, {x, leaked});
}

ValueId Composer::gelu(ValueId x) {
  return graph_.apply(Op::unary, {x}, Parameters::of(FunctionParameters{Function::gelu_erf}));
}

ValueId Composer::apply(const Convolution& layer, ValueId x) {
  if (layer.enlarge > 1) x = repeat_pixels(x, layer.enlarge);
  x = graph_.apply(Op::convolve, {x, view(layer.filters), view(layer.bias)},
                   Parameters::of(WindowParameters{{layer.window, layer.window}}));
  if (layer.leak != 1) x = leaky(x, layer.leak);
  return layer.shuffle > 1 ? shuffle(x, layer.shuffle) : x;
}

ValueId Composer::apply(const std::vector<Convolution>& layers, ValueId x) {
  for (const Convolution& layer : layers) x = apply(layer, x);
  return x;
}

ValueId Composer::apply(const Norm& norm, ValueId x) {
  x = graph_.apply(Op::layer_norm, {x}, Parameters::of(NormParameters{1e-5F}));
  x = graph_.apply(Op::multiply, {x, view(norm.weight)});
  return add(x, view(norm.bias));
}

ValueId Composer::apply(const Block& block, ValueId x) {
  const auto normed = [&](const Norm& norm, ValueId input, const auto& branch) {
    return block.norms_first ? branch(apply(norm, input)) : apply(norm, branch(input));
  };
  const auto attention = [&](ValueId input) {
    return attend(Op::window_attention, block.attention, input);
  };
  const auto mlp = [&](ValueId input) {
    return apply(block.contract, gelu(apply(block.expand, input)));
  };
  const ValueId seen = block.context ? with_context(*block.context, x) : x;
  x = add(x, normed(block.attention_norm, seen, attention));
  return add(x, normed(block.mlp_norm, x, mlp));
}

ValueId Composer::map_like(ValueId x, int64_t channels, int64_t numerator, int64_t denominator) {
  const Shape shape = graph_.layout(x).shape;
  return graph_.temporary(Type::f32, {channels, shape[1] * numerator / denominator,
                                      shape[2] * numerator / denominator, 1});
}

ValueId Composer::channels(ValueId x, int64_t first, int64_t count) {
  Layout part = graph_.layout(x);
  part.shape[0] = count;
  return graph_.subview(x, first * part.strides[0], part);
}

ValueId Composer::attend(Op op, const Attention& attention, ValueId x) {
  const ValueId qkv = apply(attention.qkv, x);
  return apply(attention.output,
               graph_.apply(op, {qkv, view(attention.scales), view(attention.bias)},
                            Parameters::of(attention.window)));
}

ValueId Composer::with_context(const Context& context, ValueId x) {
  const PadParameters border{{{{0, 0}, {1, 1}, {1, 1}, {0, 0}}}, Border::reflect};
  const ValueId windows =
      graph_.apply(Op::pad, {apply(context.unigram, x)}, Parameters::of(border));
  return add(x, repeat_pixels(attend(Op::pooled_attention, context.attention, windows), kWindow));
}

ValueId Composer::repeat_pixels(ValueId x, int factor) {
  return graph_.apply_into(map_like(x, graph_.layout(x).columns(), factor), Op::resize, {x},
                           Parameters::of(ResizeParameters{Filter::nearest}));
}

ValueId Composer::shuffle(ValueId x, int factor) {
  const Shape shape = graph_.layout(x).shape;
  const ValueId rows = graph_.reshape(x, {shape[0] / factor, factor, shape[1], shape[2]});
  return graph_.apply_into(map_like(x, shape[0] / factor / factor, factor), Op::copy,
                           {graph_.permute(rows, {0, 2, 1, 3})});
}

}  // namespace outboard::swin
