// Convolutions with what surrounds them, and whole blocks of attention in windows.
#include "device/gpu/kernels/convolution.h"
#include "device/gpu/kernels/window_attention.h"
#include "device/gpu/lowering/families.h"
#include "plan/trace.h"

namespace outboard::gpu {
namespace {

enum class MapPart : uint8_t { other, residual_first, residual_second, input_again };

Link outer(const Value& value) { return {nullptr, value}; }

bool is_aligned_map(const Value& value) {
  return is_dense_f32(value.layout) && value.offset % 16 == 0;
}

// A resize that repeats each position `factor` times along both axes.
Link take_enlargement(Trace& trace, int64_t factor) {
  const Graph& graph = trace.graph();
  return trace.take(MapPart::other, Op::resize, {}, [&](const Node& node) {
    const auto [channels, width, height, maps] = graph.input(node, 0).layout.shape;
    constexpr int64_t kExactInFloat = 1 << 24;
    return node.parameters == Parameters::of(ResizeParameters{Filter::nearest, Anchor::edges}) &&
           is_aligned_map(graph.input(node, 0)) &&
           graph.output(node).layout.shape ==
               Shape{channels, width * factor, height * factor, maps} &&
           std::ranges::max(graph.output(node).layout.shape) <= kExactInFloat;
  });
}

// The sum of two values of one shape, in either order.
Link take_sum(Trace& trace, const Link& first, const Link& second, MapPart role = MapPart::other) {
  if (!first || !second || first.layout().shape != second.layout().shape) return {};
  const Link sum = trace.take(role, Op::add, {first, second});
  return sum ? sum : trace.take(role, Op::add, {second, first});
}

Link take_activation(Trace& trace, const Link& x) {
  if (const Link leaked = trace.take(MapPart::other, Op::scale, {x}, [](const Node& node) {
        return node.parameters.as<ScaleParameters>().bias == 0;
      })) {
    const Link larger = trace.take(MapPart::other, Op::maximum, {x, leaked});
    return larger ? larger : trace.take(MapPart::other, Op::maximum, {leaked, x});
  }
  const Link activated = trace.take(MapPart::other, Op::unary, {x}, [](const Node& node) {
    return node.parameters.as<FunctionParameters>().function == Function::gelu_erf;
  });
  return activated ? activated : x;
}

Link take_residual(Trace& trace, const Link& x) {
  const auto is_alike = [&](const Node& node) {
    return is_floats(trace.graph().input(node, 0), x.layout().shape) &&
           is_floats(trace.graph().input(node, 1), x.layout().shape);
  };
  Link sum = trace.take(MapPart::residual_second, Op::add, {x}, is_alike);
  if (!sum) sum = trace.take(MapPart::residual_first, Op::add, {{}, x}, is_alike);
  return sum ? sum : x;
}

// A copy that sends each position's channels, in equal strips, to as many rows.
bool take_shuffle(Trace& trace, const Link& x) {
  constexpr int64_t kMaxStrips = 8;
  const auto [channels, width, height, maps] = x.layout().shape;
  const auto& strides = x.layout().strides;
  for (int64_t strips = 2; strips <= kMaxStrips; ++strips) {
    if (channels % strips != 0) continue;
    const Layout view{Type::f32,
                      {channels / strips, width, strips, height * maps},
                      {strides[0], channels * 4, channels / strips * 4, channels * width * 4}};
    const auto is_dense = [&](const Node& node) {
      return is_dense_f32(trace.graph().output(node).layout);
    };
    if (trace.take(MapPart::other, Op::copy, {x.part(0, view)}, is_dense)) return true;
  }
  return false;
}

void trace_convolution(Trace& trace) {
  const Graph& graph = trace.graph();
  const Link doubled = take_enlargement(trace, 2);
  Link y = trace.take(MapPart::other, Op::convolve, {doubled}, [&](const Node& node) {
    return !doubled || is_tiled_convolution(doubled.layout(), graph.input(node, 1).layout,
                                            node.parameters.as<WindowParameters>().axes);
  });
  if (!y) return;
  trace.may_end();
  y = take_activation(trace, y);
  if (!y) return;
  trace.may_end();
  y = take_residual(trace, y);
  trace.may_end();
  if (take_shuffle(trace, y)) trace.may_end();
}

// These pass an empty link on, so that a block reads as the list of its parts.

Link take_norm(Trace& trace, const Link& x) {
  if (!x) return {};
  const auto has_vector = [&](const Node& node) {
    return is_floats(trace.graph().input(node, 1), {x.layout().columns(), 1, 1, 1});
  };
  const Link normal = trace.take(MapPart::other, Op::layer_norm, {x});
  if (!normal) return {};
  const Link weighted = trace.take(MapPart::other, Op::multiply, {normal}, has_vector);
  return weighted ? trace.take(MapPart::other, Op::add, {weighted}, has_vector) : Link{};
}

Link take_linear(Trace& trace, const Link& x) {
  if (!x) return {};
  return trace.take(MapPart::other, Op::convolve, {x}, [&](const Node& node) {
    const Layout& filters = trace.graph().input(node, 1).layout;
    return node.parameters == Parameters::of(WindowParameters{}) && filters.type == Type::f16 &&
           filters.is_dense() && filters.columns() == x.layout().columns();
  });
}

// What a block starts from: the input of its first node, or else what the context is added to.
Link take_block_input(Trace& trace, Link& x) {
  const Graph& graph = trace.graph();
  const Link context = take_enlargement(trace, WindowBlock::kSize);
  if (!context) return x = outer(graph.input(trace.first(), 0));
  const Node* sum = trace.find(Op::add, {{}, context});
  if (sum == nullptr) return {};
  x = outer(graph.input(*sum, 0));
  return take_sum(trace, x, context);
}

void trace_window_block(Trace& trace) {
  const Graph& graph = trace.graph();
  const Op opening = trace.first().op;
  if (opening != Op::resize && opening != Op::layer_norm && opening != Op::convolve) return;
  Link x;
  Link y = take_block_input(trace, x);
  if (!y || !is_aligned_map(x.view.value())) return;
  const bool norms_first = trace.find(Op::layer_norm, {y}) != nullptr;
  const auto norm_if = [&](bool here, const Link& link) {
    return here ? take_norm(trace, link) : link;
  };
  y = take_linear(trace, norm_if(norms_first, y));
  if (!y) return;
  const Link attended = trace.take(MapPart::other, Op::window_attention, {y}, [](const Node& node) {
    return node.parameters.as<WindowAttentionParameters>().size == WindowBlock::kSize;
  });
  const Link middle = take_sum(trace, x, norm_if(!norms_first, take_linear(trace, attended)));
  const Link hidden = take_linear(trace, norm_if(norms_first, middle));
  if (!hidden) return;
  y = take_activation(trace, hidden);
  if (!y || y.node->op != Op::unary) return;
  y = take_sum(trace, middle, norm_if(!norms_first, take_linear(trace, y)));
  const int64_t heads = graph.input(*attended.node, 1).layout.columns();
  if (!y || !fits_window_block(x.layout().columns(), heads, attended.layout().columns() / heads,
                               hidden.layout().columns())) {
    return;
  }
  if (is_aligned_map(y.view.value())) trace.may_end();
  y = take_sum(trace, y, x, MapPart::input_again);
  if (y && is_aligned_map(y.view.value())) trace.may_end();
}

// Sends the convolution's result, of this shape, through a shuffle into dense memory.
void scatter_strips(Convolution& convolution, const Shape& shape, const Call& copy) {
  const int64_t strips = copy.inputs[0].shape[2];
  Layout first = Layout::dense(Type::f32, shape);
  first.shape[0] /= strips;
  first.strides[1] /= strips;
  convolution.output = {first, copy.output.data};
  convolution.strips = static_cast<int>(strips);
  convolution.strip_bytes = first.strides[2] / strips;
}

}  // namespace

Pattern convolution_pattern() {
  return {.id = static_cast<int>(Family::convolution), .trace = trace_convolution};
}

void lower_convolution(const BoundStep& step, Launches& launches) {
  const std::vector<Call>& calls = step.branches[0];
  const Call& product = *std::ranges::find(calls, Op::convolve, &Call::op);
  Convolution convolution{.x = calls[0].inputs[0],
                          .doublings = calls[0].op == Op::resize ? 1 : 0,
                          .filters = product.inputs[1],
                          .bias = floats(product.inputs[2]),
                          .axes = product.parameters.as<WindowParameters>().axes,
                          .output = calls.back().output};
  for (const Call& call : calls) {
    const auto part = static_cast<MapPart>(call.role);
    if (call.op == Op::unary) convolution.activation = Activation::gelu;
    if (call.op == Op::scale) {
      convolution.activation = Activation::leaky;
      convolution.slope = call.parameters.as<ScaleParameters>().factor;
    }
    if (part == MapPart::residual_first) convolution.residual = floats(call.inputs[0]);
    if (part == MapPart::residual_second) convolution.residual = floats(call.inputs[1]);
    if (call.op == Op::copy) scatter_strips(convolution, product.output.shape, call);
  }
  add_convolution(launches, convolution);
}

Pattern window_block_pattern() {
  return {.id = static_cast<int>(Family::window_block), .trace = trace_window_block};
}

void lower_window_block(const BoundStep& step, Launches& launches) {
  const std::vector<Call>& calls = step.branches[0];
  std::vector<const Call*> products;
  std::vector<WindowBlock::Norm> norms;
  for (auto call = calls.begin(); call != calls.end(); ++call) {
    if (call->op == Op::convolve) products.push_back(&*call);
    if (call->op == Op::layer_norm) {
      norms.push_back({floats(call[1].inputs[1]), floats(call[2].inputs[1]),
                       call->parameters.as<NormParameters>().epsilon});
    }
  }
  const auto linear = [&](size_t index) -> WindowBlock::Linear {
    const Call& call = *products.at(index);
    return {reinterpret_cast<const uint16_t*>(call.inputs[1].data), floats(call.inputs[2])};
  };
  const bool has_context = calls[0].op == Op::resize;
  const Call& attention = *std::ranges::find(calls, Op::window_attention, &Call::op);
  const Tensor& x = calls[has_context ? 1 : 0].inputs[0];
  const auto heads = static_cast<int>(attention.inputs[1].columns());
  add_window_block(launches,
                   {.x = floats(x),
                    .context = has_context ? floats(calls[0].inputs[0]) : nullptr,
                    .output = results(calls.back()),
                    .channels = static_cast<int>(x.shape[0]),
                    .width = static_cast<int>(x.shape[1]),
                    .height = static_cast<int>(x.shape[2]),
                    .maps = static_cast<int>(x.shape[3]),
                    .heads = heads,
                    .head_size = static_cast<int>(attention.output.columns() / heads),
                    .hidden = static_cast<int>(products.at(2)->output.columns()),
                    .window = attention.parameters.as<WindowAttentionParameters>(),
                    .scales = floats(attention.inputs[1]),
                    .bias = floats(attention.inputs[2]),
                    .qkv = linear(0),
                    .projection = linear(1),
                    .expansion = linear(2),
                    .contraction = linear(3),
                    .norms = {norms.at(0), norms.at(1)},
                    .norms_first = calls[has_context ? 2 : 0].op == Op::layer_norm,
                    .adds_input = calls.back().role == static_cast<int>(MapPart::input_again)});
}

}  // namespace outboard::gpu
