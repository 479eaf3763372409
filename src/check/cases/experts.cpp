// Products with experts, and whole routed layers as llama.cpp builds them.
#include <cmath>

#include "check/cases/cases.h"

namespace outboard::check {
namespace {

enum class Ids : uint8_t { even, skewed, some_unused, out_of_range };

struct ExpertProduct {
  Type type;
  Shape weights;
  int64_t used;
  int64_t tokens;
  bool own_inputs = false;  // A row of x for each expert of a token, and not one for all.
  Ids ids = Ids::even;
  bool in_buffer = false;
  std::array<Form, 3> forms{};  // x, ids, result.
};

ValueId make_expert_ids(Scene& scene, const ExpertProduct& product) {
  const int64_t experts = product.weights[2];
  if (product.ids == Ids::out_of_range) scene.expect_index_fault();
  const auto id = [&](int64_t slot, int64_t token) -> int64_t {
    const int64_t turn = (token * product.used + slot) % 5;
    if (product.ids == Ids::skewed && turn != 0) return experts - 1;
    if (product.ids == Ids::some_unused && turn == 1) return kNoExpert;
    if (product.ids == Ids::out_of_range && turn == 1) return experts;
    if (product.ids == Ids::out_of_range && turn == 3)
      return token % 2 == 0 ? INT32_MIN : INT32_MAX;
    return scene.random().below(experts);
  };
  return scene.input(
      Type::i32, dims(product.used, product.tokens), product.forms[1],
      [&](int64_t slot, int64_t token) { return static_cast<double>(id(slot, token)); });
}

void add_expert_product(Cases& cases, const ExpertProduct& p) {
  constexpr std::array kIdNames = {"", " skewed", " some unused", " out of range"};
  const Shape x_shape = dims(p.weights[0], p.own_inputs ? p.used : 1, p.tokens);
  const std::string name = fmt::format(
      "{} {}{} x {} by {}{} {}/{}/{}", p.in_buffer ? "buffer" : "weight", name_of(p.type),
      to_string(p.weights), to_string(x_shape), p.used, kIdNames.at(static_cast<size_t>(p.ids)),
      name_of(p.forms[0]), name_of(p.forms[1]), name_of(p.forms[2]));
  cases.push_back({"matmul_experts", name, [=](Scene& scene) {
                     const ValueId weights = p.in_buffer
                                                 ? scene.input(p.type, p.weights, Form::padded)
                                                 : scene.weight(p.type, p.weights);
                     const ValueId x = scene.input(Type::f32, x_shape, p.forms[0]);
                     scene.store(Op::matmul_experts, {weights, x, make_expert_ids(scene, p)}, {},
                                 Type::f32, p.forms[2]);
                     scene.allow(tolerance::of_product(p.type));
                   }});
}

void add_expert_products(Cases& cases) {
  using enum Form;
  int turn = 0;
  for (const Type type : real_types()) {
    const Shape weights = dims(whole_blocks(type, 480), ++turn % 2 == 0 ? 41 : 48, 6);
    add_expert_product(cases, {type, weights, 2, 1, turn % 3 == 0});
    add_expert_product(cases, {type, weights, 3, 23, turn % 3 == 1});
    add_expert_product(cases, {type, weights, 2, turn % 2 == 0 ? 2 : 19, true, Ids::even, true});
  }
  for (const bool in_buffer : {false, true}) {
    for (const int64_t tokens : {1, 3, 9, 45, 170}) {
      for (const Ids ids : {Ids::even, Ids::skewed, Ids::some_unused, Ids::out_of_range})
        add_expert_product(
            cases, {Type::q4_k, dims(256, 35, 12), 4, tokens, ++turn % 3 == 0, ids, in_buffer});
    }
    for (const int64_t tokens : {2, 30}) {
      for (const auto& forms :
           {std::array{permuted, padded, dense}, std::array{padded, transposed, padded},
            std::array{strided, strided, permuted}}) {
        add_expert_product(
            cases, {Type::q8_0, dims(288, 40, 7), 3, tokens, true, Ids::even, in_buffer, forms});
      }
    }
  }
  add_expert_product(cases, {Type::q6_k, dims(4352, 20, 3), 2, 1, true});
  add_expert_product(cases, {Type::q4_k, dims(256, 2100, 2), 2, 1});
  add_expert_product(cases, {Type::q4_k, dims(256, 420, 1), 1, 11});
  add_expert_product(cases, {Type::q4_0, dims(256, 16, 300), 40, 120});
  add_expert_product(cases, {Type::q4_0, dims(256, 16, 300), 8, 35});
  add_expert_product(cases, {Type::q4_k, dims(256, 16, 4), 2, 0});
}

enum class RouterScoring : uint8_t { softmax, sigmoid, softmax_of_used };

struct Router {
  std::string_view name;
  int64_t experts;
  int64_t used;
  RouterScoring scoring = RouterScoring::softmax;
  bool divided = false;
  float scale = 1;
  bool biases = false;  // Of the logits and of the experts, which then have a clamped gate.
  bool choice_bias = false;
  int64_t groups = 1;
  bool shared_expert = false;
};

constexpr std::array<Router, 5> kRouters = {{
    {"Mixtral", 8, 2, RouterScoring::softmax, true},
    {"Qwen3", 40, 8, RouterScoring::softmax, true},
    {"gpt-oss", 12, 4, RouterScoring::softmax_of_used, false, 1, true},
    {"DeepSeek 2", 20, 6, RouterScoring::softmax, false, 16, false, false, 1, true},
    {"DeepSeek 3", 48, 5, RouterScoring::sigmoid, true, 2.5F, false, true, 8, true},
}};

class RoutedLayer {
 public:
  static constexpr int kNone = -1;

  /// Result number `stored` goes to a buffer, as results do in llama.cpp's last layer.
  RoutedLayer(Scene& scene, const Router& router, int64_t tokens, int stored = kNone)
      : scene_(scene), router_(router), tokens_(tokens), stored_(stored) {
    scene.allow(tolerance::kFloat32);
  }

  ValueId normalise(ValueId x) {
    const ValueId gain = scene_.weight(Type::f32, dims(scene_.layout(x).columns()), 2);
    return step(Op::multiply, {step(Op::rms_norm, {x}, with_epsilon()), gain});
  }

  ValueId logits_of(ValueId x) {
    const ValueId weights = scene_.matrix(Type::f32, scene_.layout(x).columns(), router_.experts);
    return step(Op::matmul, {weights, x});
  }

  void route(ValueId logits) {
    ValueId scores = router_.biases ? add_row(logits) : logits;
    if (router_.scoring == RouterScoring::softmax) scores = softmax(scores);
    if (router_.scoring == RouterScoring::sigmoid)
      scores = step(Op::unary, {scores}, with(Function::sigmoid));
    ValueId choices = router_.choice_bias ? add_row(scores) : scores;
    if (router_.groups > 1) choices = mask_groups(choices);
    ids_ = best(choices, router_.used);
    factors_ =
        step(Op::get_rows, {scene_.reshape(scores, dims(1, router_.experts, tokens_)), ids_});
    factors_ = scene_.reshape(factors_, dims(router_.used, tokens_));
    if (router_.scoring == RouterScoring::softmax_of_used) factors_ = softmax(factors_);
    if (router_.divided) {
      const ValueId total = sum(factors_);
      scene_.apply_into(total, Op::clamp, {total},
                        Parameters::of(ClampParameters{6.1e-5F, INFINITY}));
      factors_ = step(Op::divide, {factors_, total});
    }
    factors_ = scene_.reshape(factors_, dims(1, router_.used, tokens_));
    if (router_.scale != 1)
      factors_ = step(Op::scale, {factors_}, Parameters::of(ScaleParameters{router_.scale}));
  }

  void route_by(ValueId ids) {
    ids_ = ids;
    factors_ = scene_.positive(Type::f32, dims(1, router_.used, tokens_));
  }

  void store_route() {
    scene_.store(Op::copy, {ids_}, {}, Type::i32);
    scene_.store(Op::copy, {factors_});
  }

  ValueId mix(Type type, ValueId x, int64_t width) {
    return add_slots(step(Op::multiply, {project(type, x, width), factors_}));
  }

  void feed_forward(ValueId x, ValueId residual, Type type, Type down_type) {
    const int64_t width = scene_.layout(x).columns();
    const int64_t hidden = whole_blocks(down_type, 160);
    const ValueId upright = scene_.reshape(x, dims(width, 1, tokens_));
    const ValueId gate = project(type, upright, hidden);
    const ValueId up = project(type, upright, hidden);
    const ValueId gated = router_.biases ? step(Op::gated_clamped, {gate, up},
                                                Parameters::of(ClampedGateParameters{1.702F, 2, 1}))
                                         : step(Op::gated, {gate, up}, with(Function::silu));
    ValueId y = mix(down_type, gated, width);
    if (router_.shared_expert)
      y = step(Op::add, {y, step(Op::matmul, {scene_.matrix(type, width, width), x})});
    scene_.store(Op::add, {y, residual});
  }

 private:
  ValueId step(Op op, std::initializer_list<ValueId> inputs, const Parameters& parameters = {},
               Type type = Type::f32) {
    return steps_++ == stored_ ? scene_.store(op, inputs, parameters, type)
                               : scene_.apply(op, inputs, parameters, type);
  }

  ValueId add_row(ValueId x) {
    return step(Op::add, {x, scene_.weight(Type::f32, dims(router_.experts))});
  }
  ValueId softmax(ValueId x) { return step(Op::softmax, {x}, Parameters::of(SoftmaxParameters{})); }
  ValueId sum(ValueId x) {
    return step(Op::reduce, {x}, Parameters::of(ReduceParameters{Reduction::sum}));
  }

  ValueId best(ValueId x, int64_t count) {
    const auto all = static_cast<int32_t>(scene_.layout(x).columns());
    const ValueId order =
        step(Op::argsort, {x}, Parameters::of(SortParameters{Order::descending, all}), Type::i32);
    Layout leading = scene_.layout(order);
    leading.shape[0] = count;
    return scene_.subview(order, 0, leading);
  }

  ValueId mask_groups(ValueId choices) {
    const int64_t groups = router_.groups;
    const int64_t size = router_.experts / groups;
    const ValueId grouped = scene_.reshape(choices, dims(size, groups, tokens_));
    const ValueId pairs = step(
        Op::get_rows, {scene_.reshape(choices, dims(1, size, groups, tokens_)), best(grouped, 2)});
    const ValueId worths = sum(scene_.reshape(pairs, dims(2, groups, tokens_)));
    const ValueId ids = best(scene_.reshape(worths, dims(groups, tokens_)), groups / 2);
    const ValueId kept = step(Op::get_rows, {grouped, ids});
    const ValueId masked =
        scene_.apply_into(scene_.temporary(Type::f32, dims(size, groups, tokens_)), Op::fill, {},
                          Parameters::of(FillParameters{-INFINITY}));
    scene_.apply_into(masked, Op::set_rows, {kept, ids});
    return scene_.reshape(masked, dims(router_.experts, tokens_));
  }

  ValueId project(Type type, ValueId x, int64_t rows) {
    scene_.allow(tolerance::of_product(type));
    const int64_t columns = scene_.layout(x).columns();
    const ValueId weights = scene_.weight(type, dims(columns, rows, router_.experts),
                                          std::sqrt(3 / static_cast<float>(columns)));
    const ValueId y = step(Op::matmul_experts, {weights, x, ids_});
    if (!router_.biases) return y;
    return step(Op::add_rows, {y, scene_.weight(Type::f32, dims(rows, router_.experts)), ids_});
  }

  ValueId add_slots(ValueId rows) {
    const Layout all = scene_.layout(rows);
    Layout of_slot = Layout::dense(Type::f32, dims(all.columns(), tokens_));
    of_slot.strides[1] = all.strides[2];
    ValueId total = scene_.subview(rows, 0, of_slot);
    for (int64_t slot = 1; slot < router_.used; ++slot)
      total = step(Op::add, {total, scene_.subview(rows, slot * all.strides[1], of_slot)});
    return total;
  }

  Scene& scene_;
  const Router& router_;
  int64_t tokens_;
  int stored_;
  int steps_ = 0;
  ValueId ids_ = kNoValue;
  ValueId factors_ = kNoValue;
};

void add_routing_cases(Cases& cases, const Router& router) {
  for (const int64_t tokens : {1, 7, 40}) {
    const std::string name =
        fmt::format("{} of {} experts, M={}", router.name, router.experts, tokens);
    cases.push_back({"fused_routing", name, [=](Scene& scene) {
                       RoutedLayer layer(scene, router, tokens);
                       const ValueId x = scene.input(Type::f32, dims(1060, tokens));
                       layer.route(layer.logits_of(tokens == 7 ? x : layer.normalise(x)));
                       layer.store_route();
                     }});
  }
  cases.push_back(
      {"fused_routing", fmt::format("{} of {} experts, ties", router.name, router.experts),
       [=](Scene& scene) {
         RoutedLayer layer(scene, router, 3);
         layer.route(scene.input(
             Type::f32, dims(router.experts, 3), Form::dense,
             [&](int64_t, int64_t) { return static_cast<double>(scene.random().below(3)); }));
         layer.store_route();
       }});
}

void add_routed_layer(Cases& cases, const Router& router, int64_t tokens, Type type, Type down_type,
                      int stored = RoutedLayer::kNone) {
  std::string name =
      fmt::format("{} {}/{}, M={}", router.name, name_of(type), name_of(down_type), tokens);
  if (stored != RoutedLayer::kNone) name += fmt::format(", result {} stored", stored);
  cases.push_back({"fused_experts", name, [=](Scene& scene) {
                     RoutedLayer layer(scene, router, tokens, stored);
                     const ValueId x =
                         scene.input(Type::f32, dims(whole_blocks(type, 160), tokens));
                     const ValueId normal = layer.normalise(x);
                     layer.route(layer.logits_of(normal));
                     layer.feed_forward(normal, x, type, down_type);
                   }});
}

}  // namespace

void add_expert_cases(Cases& cases) {
  add_expert_products(cases);
  for (const Router& router : kRouters) {
    add_routing_cases(cases, router);
    add_routed_layer(cases, router, 1, Type::q4_k, Type::q6_k);
    for (const int64_t tokens : {2, 35})
      add_routed_layer(cases, router, tokens, Type::q4_0, Type::q8_0);
  }
  for (const int64_t experts : {128, 520, 1024, 1030})
    add_routing_cases(cases, {"wide", experts, 10});
  add_routing_cases(cases, {"all", 40, 40});

  // A kernel that starts early then finds dirty ids, since they lie in a buffer.
  cases.push_back({"fused_experts", "mixed straight after routing", [](Scene& scene) {
                     constexpr int kOrder = 2;
                     RoutedLayer layer(scene, kRouters[0], 1, kOrder);
                     layer.route(layer.logits_of(scene.input(Type::f32, dims(8192))));
                     const ValueId x = scene.input(Type::f32, dims(512));
                     scene.store(Op::copy, {layer.mix(Type::q4_k, x, 70)});
                   }});

  const Router& with_biases = kRouters[2];
  add_routed_layer(cases, with_biases, 1, Type::f16, Type::f16);
  for (int stored = 0; stored < 17; ++stored)
    add_routed_layer(cases, with_biases, stored % 3 == 0 ? 5 : 1, Type::q8_0, Type::q4_0, stored);
  for (const Ids ids : {Ids::some_unused, Ids::out_of_range}) {
    for (const int64_t tokens : {2, 9}) {
      const std::string name = fmt::format(
          "given ids, {}, M={}", ids == Ids::some_unused ? "some unused" : "out of range", tokens);
      cases.push_back({"fused_experts", name, [=](Scene& scene) {
                         RoutedLayer layer(scene, with_biases, tokens);
                         layer.route_by(
                             make_expert_ids(scene, {Type::q4_k, dims(1, 1, with_biases.experts),
                                                     with_biases.used, tokens, false, ids}));
                         const ValueId x = scene.input(Type::f32, dims(512, tokens));
                         layer.feed_forward(x, x, Type::q4_k, Type::q4_k);
                       }});
    }
  }
}

}  // namespace outboard::check
