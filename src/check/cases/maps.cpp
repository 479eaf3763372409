// Convolutions and attention in windows, on maps whose channels run fastest.
#include <cmath>

#include "check/cases/cases.h"

namespace outboard::check {
namespace {

constexpr Window kThreeWide{3, 1, 1, 1, 1};

struct Filters {
  int64_t count;
  std::array<Window, 2> axes{};
  int64_t groups = 1;
  bool biased = true;
};

ValueId convolved(Scene& scene, ValueId x, Type type, const Filters& filters) {
  const Shape shape{scene.layout(x).columns() / filters.groups, filters.axes[0].size,
                    filters.axes[1].size, filters.count};
  const float amplitude = std::sqrt(3 / static_cast<float>(shape[0] * shape[1] * shape[2]));
  const ValueId weights = scene.weight(type, shape, amplitude);
  const ValueId bias = filters.biased ? scene.weight(Type::f32, dims(filters.count)) : kNoValue;
  scene.allow(tolerance::of_product(type));
  return scene.apply(Op::convolve, {x, weights, bias},
                     Parameters::of(WindowParameters{filters.axes}));
}

ValueId enlarged(Scene& scene, ValueId x, int64_t factor, Anchor anchor = Anchor::edges) {
  const auto [channels, width, height, count] = scene.layout(x).shape;
  return scene.apply_into(
      scene.temporary(Type::f32, {channels, width * factor, height * factor, count}), Op::resize,
      {x}, Parameters::of(ResizeParameters{Filter::nearest, anchor}));
}

void store_shuffled(Scene& scene, ValueId x, int64_t factor, Form form = Form::dense) {
  const auto [channels, width, height, count] = scene.layout(x).shape;
  const ValueId strips = scene.reshape(x, {channels / factor, factor, width, height * count});
  const Shape shape{channels / (factor * factor), width * factor, height * factor, count};
  scene.apply_into(scene.output(Type::f32, shape, form), Op::copy,
                   {scene.permute(strips, {0, 2, 1, 3})});
}

void add_lone_convolutions(Cases& cases) {
  struct Use {
    std::string_view name;
    Shape x;
    Filters filters;
  };
  const std::vector<Use> uses = {
      {"pointwise", dims(84, 19, 5, 2), {70}},
      {"three by three", dims(20, 21, 11, 2), {13, {kThreeWide, kThreeWide}}},
      {"from three channels", dims(3, 35, 9), {60, {kThreeWide, kThreeWide}}},
      {"to three channels", dims(3, 35, 9), {3, {kThreeWide, kThreeWide}, 1, false}},
      {"two by two", dims(30, 18, 4), {64, {Window{2}, Window{2}}}},
      {"strided and dilated", dims(8, 17, 9), {5, {Window{4, 2, 3, 5, -1}, Window{2, 3, 1, 4, 5}}}},
      {"depthwise", dims(84, 13, 7, 2), {84, {kThreeWide, kThreeWide}, 84}},
      {"grouped patches", dims(64, 24, 16), {32, {Window{8, 8}, Window{8, 8}}, 32}},
      {"two groups", dims(10, 9, 4), {6, {kThreeWide, Window{}}, 2, false}},
  };
  for (const Use& use : uses) {
    for (const auto& [type, form] : {std::pair{Type::f32, Form::dense},
                                     {Type::f16, Form::dense},
                                     {Type::f16, Form::padded},
                                     {Type::bf16, Form::transposed}}) {
      const auto build = [use, type = type, form = form](Scene& scene) {
        const ValueId x = scene.input(type == Type::bf16 ? type : Type::f32, use.x, form);
        scene.store(Op::copy, {convolved(scene, x, type, use.filters)});
        scene.set_least_scale(1);
      };
      cases.push_back(
          {"convolve", fmt::format("{}, {} on {}", use.name, name_of(type), name_of(form)), build});
    }
  }
  cases.push_back(
      {"convolve", "of values that f16 cannot hold", [](Scene& scene) {
         const auto growing = [&](int64_t column, int64_t) {
           return scene.random().uniform(-1, 1) * (column < 70 ? 1e5 : 1e7);
         };
         const ValueId x = scene.input(Type::f32, dims(132, 9, 5), Form::dense, growing);
         scene.store(Op::copy, {convolved(scene, x, Type::f16, {24, {kThreeWide, kThreeWide}})});
       }});
}

void add_convolution_chains(Cases& cases) {
  enum Extra : uint8_t { doubling = 1, leak = 2, gelu = 4, residual = 8 };
  struct Chain {
    int64_t channels;
    int64_t count;
    int extras;
    int64_t shuffle = 1;
    int64_t groups = 1;
  };
  for (const Chain chain : {Chain{60, 60, residual},
                            {180, 180, leak | residual},
                            {64, 64, doubling | leak},
                            {60, 12, 0, 2},
                            {64, 27, 0, 3},
                            {64, 256, gelu, 2},
                            {84, 84, gelu, 1, 84}}) {
    for (const Type type : {Type::f32, Type::f16}) {
      const auto build = [=](Scene& scene) {
        ValueId y = scene.input(Type::f32, dims(chain.channels, 17, 5, chain.count < 64 ? 2 : 1));
        if ((chain.extras & doubling) != 0) y = enlarged(scene, y, 2);
        y = convolved(scene, y, type, {chain.count, {kThreeWide, kThreeWide}, chain.groups});
        if ((chain.extras & leak) != 0) {
          const ValueId leaked = scene.apply(Op::scale, {y}, Parameters::of(ScaleParameters{0.2F}));
          y = scene.apply(Op::maximum, {y, leaked});
        }
        if ((chain.extras & gelu) != 0) y = scene.apply(Op::unary, {y}, with(Function::gelu_erf));
        if ((chain.extras & residual) != 0)
          y = scene.apply(Op::add, {y, scene.input(Type::f32, scene.layout(y).shape)});
        store_shuffled(scene, y, chain.shuffle);
        scene.set_least_scale(1);
      };
      cases.push_back({"fused_convolution",
                       fmt::format("{} to {}, {}", chain.channels, chain.count, name_of(type)),
                       build});
    }
  }
}

// Each looks like a part of a fused convolution, and is not.
void add_near_misses(Cases& cases) {
  cases.push_back({"fused_convolution", "shuffled into rows with gaps", [](Scene& scene) {
                     const ValueId x = scene.input(Type::f32, dims(20, 9, 5));
                     store_shuffled(scene, convolved(scene, x, Type::f16, {48}), 2, Form::padded);
                   }});
  cases.push_back({"fused_convolution", "doubled between corners", [](Scene& scene) {
                     const ValueId x = enlarged(scene, scene.input(Type::f32, dims(20, 4, 5)), 2,
                                                Anchor::corner_pixels);
                     scene.store(Op::copy, {convolved(scene, x, Type::f16, {24})});
                   }});
}

struct WindowHeads {
  int64_t count;
  int64_t size;
  WindowAttentionParameters window;
  bool biased = true;
};

ValueId attended(Scene& scene, Op op, ValueId qkv, const WindowHeads& heads) {
  const double scale = heads.window.scores == Scores::cosine ? 8 : 1 / std::sqrt(heads.size);
  const ValueId scales =
      scene.input(Type::f32, dims(heads.count), Form::dense,
                  [&](int64_t, int64_t) { return scale * scene.random().uniform(0.5F, 1.5F); });
  const int64_t span = 2 * heads.window.size - 1;
  const ValueId bias =
      heads.biased ? scene.weight(Type::f32, dims(heads.count, span * span), 3) : kNoValue;
  scene.allow(tolerance::kFloat32);
  return scene.apply(op, {qkv, scales, bias}, Parameters::of(heads.window));
}

void add_lone_attention(Cases& cases) {
  struct Use {
    Op op;
    std::string name;
    WindowHeads heads;
    Shape map;  // Without the channels.
  };
  using enum Scores;
  const std::vector<Use> uses = {
      {Op::window_attention, "plain", {2, 10, {8}}, dims(16, 8, 2)},
      {Op::window_attention, "shifted", {3, 10, {8, 4, cosine}}, dims(16, 24)},
      {Op::window_attention, "of one window", {1, 37, {7, 3, dot, 2}, false}, dims(7, 7)},
      {Op::window_attention, "of single tokens", {2, 3, {1}}, dims(5, 3)},
      {Op::pooled_attention, "in pairs", {6, 5, {2, 0, cosine}}, dims(11, 6, 2)},
      {Op::pooled_attention, "in threes", {2, 20, {3}, false}, dims(3, 7)},
  };
  for (const Use& use : uses) {
    for (const Form form : {Form::dense, Form::transposed}) {
      const auto build = [=](Scene& scene) {
        const Shape shape{3 * use.heads.count * use.heads.size, use.map[0], use.map[1], use.map[2]};
        const ValueId qkv = scene.input(form == Form::dense ? Type::f32 : Type::f16, shape, form);
        scene.store(Op::copy, {attended(scene, use.op, qkv, use.heads)});
      };
      cases.push_back({std::string(op_info(use.op).name),
                       fmt::format("{}, {}", use.name, name_of(form)), build});
    }
  }
}

enum class Norms : uint8_t { first, after };

struct WindowBlock {
  Shape shape;
  int64_t hidden;
  WindowHeads heads;
  Norms norms;
  bool context = false;  // Each window gets one, and the block's input is added to its result.
};

void build_window_block(Scene& scene, const WindowBlock& block, Type type) {
  const auto [channels, width, height, count] = block.shape;
  const auto norm = [&, columns = channels](Norms place, ValueId value) {
    if (place != block.norms) return value;
    value = scene.apply(Op::layer_norm, {value}, with_epsilon());
    value = scene.apply(Op::multiply, {value, scene.positive(Type::f32, dims(columns))});
    return scene.apply(Op::add, {value, scene.weight(Type::f32, dims(columns))});
  };
  const ValueId x = scene.input(Type::f32, block.shape);
  ValueId y = x;
  if (block.context) {
    const ValueId context = scene.input(Type::f32, {channels, width / 8, height / 8, count});
    y = scene.apply(Op::add, {x, enlarged(scene, context, 8)});
  }
  y = convolved(scene, norm(Norms::first, y), type, {3 * block.heads.count * block.heads.size});
  y = convolved(scene, attended(scene, Op::window_attention, y, block.heads), type, {channels});
  const ValueId middle = scene.apply(Op::add, {x, norm(Norms::after, y)});
  y = convolved(scene, norm(Norms::first, middle), type, {block.hidden});
  y = convolved(scene, scene.apply(Op::unary, {y}, with(Function::gelu_erf)), type, {channels});
  y = scene.apply(Op::add, {middle, norm(Norms::after, y)});
  scene.store(Op::copy, {block.context ? scene.apply(Op::add, {y, x}) : y});
  // Roundings in six products add up, and the softmax magnifies those before it.
  scene.allow(3 * tolerance::of_product(type));
}

void add_window_blocks(Cases& cases) {
  using enum Scores;
  using enum Norms;
  const std::vector<WindowBlock> blocks = {
      {dims(60, 24, 16), 120, {6, 10, {8, 4, cosine}}, after},
      {dims(60, 8, 24), 120, {6, 10, {8}}, first},
      {dims(20, 8, 8, 3), 40, {2, 10, {8, 3, dot, 2}, false}, first},
      {dims(64, 16, 16, 2), 128, {6, 10, {8, 4, cosine}}, after, true},
      {dims(64, 16, 8), 128, {3, 16, {8, 0, cosine}}, after, true},
      {dims(180, 16, 16), 360, {6, 30, {8, 4, cosine}}, after},
      {dims(96, 24, 8), 200, {3, 32, {8}}, first},
      {dims(240, 8, 16), 480, {8, 30, {8, 4}}, first},
  };
  for (const WindowBlock& block : blocks) {
    for (const Type type : {Type::f32, Type::f16}) {
      if (type == Type::f32 && block.shape[0] > 60) continue;
      cases.push_back({"fused_window_block",
                       fmt::format("{} in {} heads, {}", to_string(block.shape), block.heads.count,
                                   name_of(type)),
                       [=](Scene& scene) { build_window_block(scene, block, type); }});
    }
  }
}

}  // namespace

void add_map_cases(Cases& cases) {
  add_lone_convolutions(cases);
  add_convolution_chains(cases);
  add_near_misses(cases);
  add_lone_attention(cases);
  add_window_blocks(cases);
}

}  // namespace outboard::check
