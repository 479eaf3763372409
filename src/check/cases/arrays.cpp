// What an array library asks for: one type from end to end, and NumPy's layouts.
#include <cmath>

#include "check/cases/cases.h"

namespace outboard::check {
namespace {

struct DenseProduct {
  Type type;
  Shape weights;
  Shape x;
  std::array<Form, 3> forms{};  // Weights, x, result.
};

void add_dense_product(Cases& cases, const DenseProduct& product) {
  const auto build = [=](Scene& scene) {
    const auto& [type, weights, x, forms] = product;
    scene.store(Op::matmul, {scene.input(type, weights, forms[0]), scene.input(type, x, forms[1])},
                {}, type == Type::i8 ? Type::i32 : type, forms[2]);
    scene.allow(tolerance::kFloat32);
    scene.set_least_scale(std::sqrt(static_cast<double>(x[0])) / 3);
  };
  cases.push_back(
      {fmt::format("matmul_dense_{}", name_of(product.type)),
       fmt::format("{} x {} {}/{}/{}", to_string(product.weights), to_string(product.x),
                   name_of(product.forms[0]), name_of(product.forms[1]), name_of(product.forms[2])),
       build});
}

void add_dense_products(Cases& cases) {
  using enum Form;
  for (const Type type : {Type::f32, Type::f16, Type::bf16, Type::i8}) {
    // The larger size is enough work for a vendor's library.
    for (const std::array<Form, 3> forms : {std::array{dense, dense, dense},
                                            {transposed, dense, dense},
                                            {dense, transposed, transposed},
                                            {transposed, transposed, dense},
                                            {padded, misaligned, padded},
                                            {strided, dense, strided}}) {
      add_dense_product(cases, {type, dims(67, 70), dims(67, 35), forms});
      add_dense_product(cases, {type, dims(288, 144), dims(288, 136), forms});
    }
    add_dense_product(cases, {type, dims(1), dims(1)});
    add_dense_product(cases, {type, dims(2300, 2310), dims(2300), {transposed}});
    add_dense_product(cases, {type, dims(259, 131), dims(259, 150), {transposed}});
    add_dense_product(cases, {type, dims(128, 80, 2), dims(128, 96, 6, 2), {transposed}});
    add_dense_product(cases, {type, dims(128, 80), dims(128, 96, 3, 2), {transposed}});
  }
  cases.push_back({"matmul_dense_i8", "the largest sums, of a weight", [](Scene& scene) {
                     const auto least = [](int64_t, int64_t) { return INT8_MIN; };
                     const Shape shape = dims(kMaxIntegerDepth, 2);
                     const ValueId x = scene.input(Type::i8, shape, dense, least);
                     scene.store(Op::matmul, {x, x}, {}, Type::i32);
                     scene.store(Op::matmul, {scene.weight(Type::i8, shape), x}, {}, Type::i32);
                   }});
  for (const Type weights : {Type::q4_k, Type::f16}) {
    for (const int64_t rows : {1, 40}) {
      cases.push_back(
          {"matmul_dense_bf16", fmt::format("{} rows by a weight of {}", rows, name_of(weights)),
           [=](Scene& scene) {
             scene.store(Op::matmul,
                         {scene.matrix(weights, 512, 48), scene.input(Type::bf16, dims(512, rows))},
                         {}, Type::bf16);
             scene.allow(tolerance::of_product(weights));
           }});
    }
  }
}

struct ArrayAttention {
  Type type;
  int64_t size;
  int64_t tokens;
  int64_t cells = tokens;
  std::optional<int32_t> past = 0;  // If it is causal.
  Mask mask = Mask::none;
  Form form = Form::dense;
  float scale = 1;  // On top of the usual one.
};

void add_array_attention(Cases& cases, const ArrayAttention& a) {
  const auto build = [=](Scene& scene) {
    const int64_t batches = a.tokens * a.cells < 20000 ? 2 : 1;
    const Shape queries{a.size, a.tokens, 2 * batches, batches};
    const Shape cache{a.size, a.cells, batches, batches};
    const SoftmaxParameters softmax{.scale = a.scale / std::sqrt(static_cast<float>(a.size)),
                                    .visible = a.past ? Visible::causal : Visible::all,
                                    .past = a.past.value_or(0)};
    scene.apply_into(scene.permute(scene.output(a.type, queries, a.form), {0, 2, 1, 3}),
                     Op::attention,
                     {scene.input(a.type, queries, a.form, 4), scene.input(a.type, cache, a.form),
                      scene.input(a.type, cache, a.form),
                      make_mask(scene, a.mask, Type::f16, dims(a.cells, a.tokens))},
                     Parameters::of(softmax));
    scene.allow(tolerance::of_product(a.type));
  };
  cases.push_back({fmt::format("attention_array_{}", name_of(a.type)),
                   fmt::format("d={} tokens={} cells={} {} {} {} scale={}", a.size, a.tokens,
                               a.cells, a.past ? fmt::format("past={}", *a.past) : "all",
                               name_of(a.mask), name_of(a.form), a.scale),
                   build});
}

void add_array_attentions(Cases& cases) {
  for (const Type type : kFloatTypes) {
    for (const int64_t size : {64, 128}) {
      add_array_attention(cases, {type, size, 128});
      add_array_attention(cases, {type, size, 200, 300, std::nullopt});
      add_array_attention(cases, {type, size, 150, 420, 270, Mask::none, Form::permuted});
    }
    add_array_attention(cases, {type, 128, 530});
    add_array_attention(cases, {type, 64, 70, 1100, 1030});
    add_array_attention(cases, {type, 64, 260, 100, -160});
    add_array_attention(cases, {type, 64, 260, 70});
    add_array_attention(cases, {.type = type, .size = 64, .tokens = 100, .scale = -1});
    add_array_attention(cases, {type, 128, 1, 900, 500});
    add_array_attention(cases, {type, 128, 5, 900, INT32_MAX});
    add_array_attention(cases, {type, 80, 70, 300, 100, Mask::sparse});
    add_array_attention(cases, {type, 256, 70});
    cases.push_back({fmt::format("attention_array_{}", name_of(type)),
                     "one row of mask for all tokens, and sinks", [=](Scene& scene) {
                       const auto padding = [](int64_t cell, int64_t batch) {
                         return cell < 40 + 90 * batch ? -INFINITY : 0;
                       };
                       const ValueId cache = scene.input(type, dims(72, 300, 1, 2));
                       scene.store(
                           Op::attention,
                           {scene.input(type, dims(72, 70, 3, 2), Form::dense, 4), cache, cache,
                            scene.input(Type::f16, dims(300, 1, 1, 2), Form::dense, padding),
                            scene.input(Type::f32, dims(3), Form::dense, 4)},
                           Parameters::of(SoftmaxParameters{0.1F}), type);
                       scene.allow(tolerance::of_product(type));
                     }});
    add_array_attention(cases, {type, 19, 33, 33, 0, Mask::none, Form::padded});
  }
}

// GELU of (operand - x) * x, then a scale, with every kind of operand that a stream has.
void add_array_chain(Cases& cases, Type type, const Shape& shape, const Shape& operand) {
  const auto build = [=](Scene& scene) {
    const ValueId x = scene.input(type, shape, Form::dense, 2);
    ValueId y = scene.apply(Op::subtract, {scene.input(type, operand), x});
    y = scene.apply(Op::unary, {scene.apply(Op::multiply, {y, x})}, with(Function::gelu_erf));
    y = scene.apply(Op::divide,
                    {scene.positive(type, operand),
                     scene.apply(Op::scale, {y}, Parameters::of(ScaleParameters{2, 1}))});
    scene.store(Op::add, {y, scene.input(Type::f32, operand)}, {}, type);
    scene.allow(tolerance::kFloat32);
    scene.set_least_scale(1);
  };
  cases.push_back({"fused_array_chain",
                   fmt::format("{}{} with {}", name_of(type), to_string(shape), to_string(operand)),
                   build});
}

void add_array_chains(Cases& cases) {
  for (const Shape& operand : {dims(1), dims(36), dims(1, 50), dims(36, 50), dims(1, 1, 3),
                               dims(36, 1, 3), dims(36, 50, 3)})
    add_array_chain(cases, Type::bf16, dims(36, 50, 3), operand);
  for (const Shape& operand : {dims(1), dims(4099), dims(4099, 3)})
    add_array_chain(cases, Type::f16, dims(4099, 3), operand);
  add_array_chain(cases, Type::f32, dims(1028, 1021), dims(1028));
  for (uint32_t number = 0; number < kFunctionCount; ++number) {
    const auto function = static_cast<Function>(number);
    const bool needs_positive = function == Function::log || function == Function::log1p ||
                                function == Function::sqrt || function == Function::rsqrt ||
                                function == Function::reciprocal;
    cases.push_back(
        {"unary", fmt::format("function {} of f16", number), [=](Scene& scene) {
           const ValueId x = needs_positive ? scene.positive(Type::f16, dims(1200))
                                            : scene.input(Type::f16, dims(1200), Form::dense, 6);
           scene.store(Op::unary, {x}, with(function));
           scene.store(Op::gated, {x, scene.input(Type::bf16, dims(1200))}, with(function));
           scene.allow(tolerance::kFloat32);
         }});
  }
  cases.push_back({"copy", "many floats to bf16", [](Scene& scene) {
                     scene.store(Op::copy, {scene.input(Type::f32, dims(70001))}, {}, Type::bf16);
                   }});
}

void add_array_rows(Cases& cases, Type type, const Shape& shape) {
  const auto build = [=](Scene& scene) {
    const ValueId x = scene.input(type, shape, Form::dense, 4);
    for (const Op op : {Op::layer_norm, Op::rms_norm}) {
      const ValueId normal = scene.apply(op, {x}, with_epsilon());
      const ValueId scaled = scene.apply(Op::multiply, {normal, scene.input(type, dims(shape[0]))});
      const Shape bias = op == Op::layer_norm ? dims(shape[0]) : shape;
      scene.store(Op::add, {scaled, scene.input(Type::f32, bias)}, {}, type);
    }
    // Small probabilities are subnormal in f16.
    scene.store(Op::softmax, {x}, Parameters::of(SoftmaxParameters{0.7F}));
    scene.allow(tolerance::kFloat32);
  };
  cases.push_back(
      {"fused_array_rows", fmt::format("{}{}", name_of(type), to_string(shape)), build});
}

}  // namespace

void add_array_cases(Cases& cases) {
  add_dense_products(cases);
  add_array_attentions(cases);
  add_array_chains(cases);
  // Widths on both sides of a lane, a team and a block for each row.
  for (const Shape& shape :
       {dims(32, 133), dims(100, 7, 3), dims(1024, 5), dims(1028, 3), dims(32768, 2), dims(32772)})
    add_array_rows(cases, shape[0] % 16 == 0 ? Type::bf16 : Type::f16, shape);
  add_array_rows(cases, Type::f32, dims(1028, 1021));
}

}  // namespace outboard::check
