// The pieces of a transformer layer that devices fuse, and the near misses that they must not.
#include "check/cases/cases.h"

namespace outboard::check {
namespace {

// What happens to the one intermediate result that a case singles out.
enum class Twist : uint8_t { none, stored, read_twice };

class Layer {
 public:
  Layer(Scene& scene, int64_t tokens, Twist twist = Twist::none, int twisted = 0)
      : scene_(scene), tokens_(tokens), twist_(twist), twisted_(twisted) {
    scene.allow(tolerance::kFloat32);
  }

  ValueId input(int64_t width) { return scene_.input(Type::f32, dims(width, tokens_)); }

  ValueId step(Op op, std::initializer_list<ValueId> inputs, const Parameters& parameters = {}) {
    const Twist twist = steps_++ == twisted_ ? twist_ : Twist::none;
    if (twist == Twist::stored) return scene_.store(op, inputs, parameters);
    const ValueId result = scene_.apply(op, inputs, parameters);
    if (twist == Twist::read_twice) read_again_ = result;
    return result;
  }

  ValueId norm(ValueId x, Op op = Op::rms_norm) {
    const ValueId gain = scene_.weight(Type::f32, dims(scene_.layout(x).columns()), 2);
    return step(Op::multiply, {step(op, {x}, with_epsilon()), gain});
  }

  ValueId project(Type type, ValueId x, int64_t width, bool bias) {
    scene_.allow(tolerance::of_product(type));
    const ValueId weights = scene_.matrix(type, scene_.layout(x).columns(), width);
    const ValueId product = step(Op::matmul, {weights, x});
    return bias ? step(Op::add, {product, scene_.weight(Type::f32, dims(width))}) : product;
  }

  ValueId heads(ValueId x, int64_t head_size) {
    return scene_.reshape(x, dims(head_size, scene_.layout(x).columns() / head_size, tokens_));
  }

  ValueId cell_ids(bool out_of_range = false) {
    std::vector<int64_t> ids = scene_.random().distinct(tokens_, cells());
    if (out_of_range) {
      ids.back() = cells();
      scene_.expect_index_fault();
    }
    return scene_.ids(Type::i64, dims(tokens_), ids);
  }

  void cache(ValueId x, ValueId ids, Type type = Type::f16) {
    const int64_t width = scene_.layout(x).elements() / tokens_;
    scene_.apply_into(scene_.output(type, dims(width, cells())), Op::set_rows,
                      {scene_.reshape(x, dims(width, tokens_)), ids});
  }

  void finish() {
    if (read_again_ != kNoValue) scene_.store(Op::copy, {read_again_});
  }

 private:
  int64_t cells() const { return tokens_ + 6; }

  Scene& scene_;
  int64_t tokens_;
  Twist twist_;
  int twisted_;
  int steps_ = 0;
  ValueId read_again_ = kNoValue;
};

using Types = std::array<Type, 3>;
using Build = std::function<void(Scene&, Layer&)>;

std::string describe(const Types& types) {
  return fmt::format("{}/{}/{}", name_of(types[0]), name_of(types[1]), name_of(types[2]));
}

int64_t width_for(const Types& types) {
  int64_t width = 288;
  for (const Type type : types) width = whole_blocks(type, width);
  return width;
}

/// Adds the case at each batch size; then twists each of its first `intermediates` in turn.
void add(Cases& cases, const char* group, const std::string& name, int intermediates,
         const Build& build) {
  const auto add_one = [&](int64_t tokens, Twist twist, int twisted) {
    std::string full = fmt::format("{}, M={}", name, tokens);
    if (twist != Twist::none) {
      full += fmt::format(", result {} {}", twisted, twist == Twist::stored ? "stored" : "reread");
    }
    cases.push_back({group, full, [=](Scene& scene) {
                       Layer layer(scene, tokens, twist, twisted);
                       build(scene, layer);
                       layer.finish();
                     }});
  };
  for (const int64_t tokens : {1, 5, 140}) add_one(tokens, Twist::none, 0);
  for (int twisted = 0; twisted < intermediates; ++twisted) {
    add_one(twisted % 2 == 0 ? 1 : 70, Twist::stored, twisted);
    add_one(twisted % 2 == 0 ? 5 : 1, Twist::read_twice, twisted);
  }
}

struct Projections {
  Types types;
  RopeVariant rope;
  int64_t head_size;
  int biases = 0;  // A bit for each of Q, K and V.
  bool head_norms = false;
  Type cache_type = Type::f16;
  bool bad_id = false;
};

void build_projections(Scene& scene, Layer& layer, const Projections& p) {
  const ValueId x = layer.input(width_for(p.types));
  const ValueId positions = make_positions(scene, scene.layout(x).rows(), 24);
  const ValueId divisors =
      p.rope.divisors ? scene.positive(Type::f32, dims(p.head_size / 2)) : kNoValue;
  const Parameters rope = Parameters::of(p.rope.parameters);
  const ValueId normal = layer.norm(x);
  const auto project = [&](int which, int64_t heads) {
    const ValueId y = layer.heads(
        layer.project(p.types[which], normal, heads * p.head_size, (p.biases >> which & 1) != 0),
        p.head_size);
    return p.head_norms && which < 2 ? layer.norm(y) : y;
  };
  scene.store(Op::rope, {project(0, 3), positions, divisors}, rope);
  const ValueId k = layer.step(Op::rope, {project(1, 2), positions, divisors}, rope);
  const ValueId v = project(2, 2);
  layer.cache(k, layer.cell_ids(p.bad_id), p.cache_type);
  layer.cache(v, layer.cell_ids(), p.cache_type);
}

void add_projections(Cases& cases, const Projections& p, int intermediates = 0) {
  const std::string name =
      fmt::format("{} d={} {} biases={:03b}{} {} cache{}", describe(p.types), p.head_size,
                  p.rope.name, p.biases, p.head_norms ? " head norms" : "", name_of(p.cache_type),
                  p.bad_id ? " bad id" : "");
  add(cases, "fused_qkv", name, intermediates,
      [=](Scene& scene, Layer& layer) { build_projections(scene, layer, p); });
}

constexpr std::array<Types, 8> kMixes = {{
    {Type::q4_k, Type::q4_k, Type::q6_k},
    {Type::f16, Type::f16, Type::f16},
    {Type::q5_0, Type::q5_0, Type::q8_0},
    {Type::q5_k, Type::q8_0, Type::f16},
    {Type::q4_0, Type::q4_1, Type::q5_1},
    {Type::bf16, Type::bf16, Type::f32},
    {Type::iq4_nl, Type::iq4_nl, Type::q5_k},
    {Type::f32, Type::f32, Type::f32},
}};

void add_attention_inputs(Cases& cases) {
  for (size_t i = 0; i < kMixes.size(); ++i) {
    const int32_t head_size = i % 2 == 0 ? 64 : 128;
    const int biases = std::array{0, 7, 5, 0}[i % 4];
    add_projections(cases, {kMixes[i], rope_variants(head_size)[i], head_size, biases});
    // With int8 products alone, a slightly wrong angle could pass.
    if (i != 1) add_projections(cases, {kMixes[1], rope_variants(64)[i], 64, 7 - biases});
  }
  const auto ropes = rope_variants(128);
  add_projections(cases, {kMixes[0], ropes[1], 128, 7}, 9);
  add_projections(cases, {{Type::iq2_xs, Type::q2_k, Type::q4_k}, ropes[0], 128, 0});
  add_projections(cases, {kMixes[0], ropes[1], 128, 0, true});
  add_projections(cases, {kMixes[0], ropes[0], 128, 0, false, Type::q8_0});
  add_projections(cases, {kMixes[0], ropes[0], 128, 0, false, Type::f16, true});
  add_projections(cases, {kMixes[2], rope_variants(80)[1], 80});
  for (const RopeVariant& variant : ropes) {
    add(cases, "fused_head_norm", std::string(variant.name), variant.name == "halves" ? 4 : 0,
        [=](Scene& scene, Layer& layer) {
          const ValueId x = layer.heads(layer.input(384), 128);
          const ValueId positions = make_positions(scene, scene.layout(x).shape[2], 24);
          const ValueId divisors =
              variant.divisors ? scene.positive(Type::f32, dims(64)) : kNoValue;
          ValueId turned = layer.step(Op::rope, {layer.norm(x), positions, divisors},
                                      Parameters::of(variant.parameters));
          if (variant.parameters.pairs == RopePairs::halves) {
            const ScaleParameters scale{0.3F, variant.name == "yarn" ? 0.5F : 0};
            turned = layer.step(Op::scale, {turned}, Parameters::of(scale));
          }
          layer.cache(turned, layer.cell_ids());
        });
  }
}

void add_feed_forward(Cases& cases, const Types& types, Function function, bool bias,
                      int intermediates) {
  const std::string name = fmt::format("{} function {}{}", describe(types),
                                       static_cast<int>(function), bias ? " biased" : "");
  add(cases, "fused_feed_forward", name, intermediates, [=](Scene& scene, Layer& layer) {
    const int64_t width = whole_blocks(types[0], whole_blocks(types[1], 96));
    const int64_t hidden = whole_blocks(types[2], 352);
    const ValueId x = layer.input(width);
    const ValueId normal = layer.norm(x);
    // Either product may come first in the graph.
    ValueId gate = layer.project(types[0], normal, hidden, bias);
    ValueId up = layer.project(types[1], normal, hidden, bias);
    if (bias) std::swap(gate, up);
    const ValueId gated = layer.step(Op::gated, {gate, up}, with(function));
    scene.store(Op::add, {layer.project(types[2], gated, width, bias), x});
    // The errors of two products in a row add up.
    for (const Type type : types) scene.allow(2 * tolerance::of_product(type));
  });
}

void add_residuals(Cases& cases) {
  for (const Type type : real_types()) {
    add(cases, "fused_residual", std::string(name_of(type)), type == Type::q4_k ? 1 : 0,
        [=](Scene& scene, Layer& layer) {
          const ValueId product =
              layer.project(type, layer.input(whole_blocks(type, 288)), 75, false);
          scene.store(Op::add, {product, layer.input(75)});
        });
  }
  add(cases, "fused_residual", "long rows, biased, in place", 0, [](Scene& scene, Layer& layer) {
    const ValueId residual = layer.input(40);
    const ValueId product = layer.project(Type::q6_k, layer.input(4096), 40, true);
    scene.apply_into(residual, Op::add, {residual, product});
  });
  add(cases, "fused_residual", "over the product's input", 0, [](Scene& scene, Layer& layer) {
    const ValueId x = layer.input(256);
    scene.apply_into(x, Op::add, {layer.project(Type::q4_k, layer.norm(x), 256, false), x});
  });
}

// Gates whose inputs look like two products, and must not be fused as such.
void add_false_gates(Cases& cases) {
  cases.push_back(
      {"fused_feed_forward", "gate on a table that a product was written to", [](Scene& scene) {
         scene.allow(2 * tolerance::of_product(Type::q8_0));
         const ValueId x = scene.input(Type::f32, dims(256));
         const ValueId gate = scene.apply(Op::matmul, {scene.matrix(Type::q8_0, 256, 32), x});
         const ValueId row = scene.apply(Op::matmul, {scene.matrix(Type::q8_0, 256, 32), x});
         const ValueId table = scene.temporary(Type::f32, dims(32));
         const std::array<int64_t, 1> first = {0};
         scene.apply_into(table, Op::set_rows, {row, scene.ids(Type::i32, dims(1), first)});
         scene.store(Op::gated, {gate, table}, with(Function::silu));
       }});
}

void add_norms(Cases& cases) {
  for (const Op op : {Op::rms_norm, Op::layer_norm}) {
    for (const int64_t width : {77, 896, 4096}) {
      const std::string name = fmt::format("{} of {}", op_info(op).name, width);
      add(cases, "fused_norm", name, width == 896 ? 2 : 0, [=](Scene& scene, Layer& layer) {
        const ValueId normal = layer.norm(layer.input(width), op);
        scene.store(Op::add, {normal, scene.weight(Type::f32, dims(width))});
      });
    }
    add(cases, "fused_norm", fmt::format("{} onto the residual", op_info(op).name), 0,
        [=](Scene& scene, Layer& layer) {
          const ValueId residual = layer.input(3840);
          scene.apply_into(residual, Op::add, {layer.norm(layer.input(3840), op), residual});
        });
    add(cases, "fused_norm", fmt::format("{} with bias before a product", op_info(op).name), 0,
        [=](Scene& scene, Layer& layer) {
          const ValueId normal = layer.norm(layer.input(384), op);
          const ValueId x = layer.step(Op::add, {normal, scene.weight(Type::f32, dims(384))});
          scene.store(Op::unary, {layer.project(Type::f16, x, 100, true)}, with(Function::gelu));
        });
  }
}

}  // namespace

void add_layer_cases(Cases& cases) {
  add_attention_inputs(cases);
  for (size_t i = 0; i < kMixes.size(); ++i) {
    add_feed_forward(cases, kMixes[i], i % 3 == 2 ? Function::gelu : Function::silu, i % 2 == 1,
                     i == 0 ? 6 : 0);
  }
  add_false_gates(cases);
  add_residuals(cases);
  add_norms(cases);
}

}  // namespace outboard::check
