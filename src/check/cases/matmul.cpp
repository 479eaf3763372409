#include <cmath>

#include "check/cases/cases.h"

namespace outboard::check {
namespace {

enum class Source : uint8_t { weight, buffer };

struct Product {
  Type type;
  Shape weights;
  Shape x;
  Source source = Source::weight;
  std::array<Form, 3> forms{};  // Weights, x, result.
  Type x_type = Type::f32;
  /// Every other row of x has one element this large. Row 1 is then all zeros, and row 3 tiny.
  float outlier = 0;
};

ValueId make_activations(Scene& scene, const Product& product) {
  if (product.outlier == 0) return scene.input(product.x_type, product.x, product.forms[1]);
  return scene.input(product.x_type, product.x, product.forms[1], [&](int64_t column, int64_t row) {
    if (row % 2 == 0 && column == (row * 37 + 5) % product.x[0]) return product.outlier;
    if (row == 1) return 0.0F;
    return scene.random().uniform(-1, 1) * (row == 3 ? 1e-3F : 1);
  });
}

void add(Cases& cases, const Product& product) {
  std::string name =
      fmt::format("{} {} x {}{}", product.source == Source::weight ? "weight" : "buffer",
                  to_string(product.weights), name_of(product.x_type), to_string(product.x));
  if (product.forms != std::array<Form, 3>{}) {
    name += fmt::format(" {}/{}/{}", name_of(product.forms[0]), name_of(product.forms[1]),
                        name_of(product.forms[2]));
  }
  if (product.outlier != 0) name += fmt::format(" outlier {:g}", product.outlier);
  cases.push_back({fmt::format("matmul_{}", name_of(product.type)), name, [=](Scene& scene) {
                     const ValueId weights =
                         product.source == Source::weight
                             ? scene.weight(product.type, product.weights, 1, product.forms[0])
                             : scene.input(product.type, product.weights, product.forms[0]);
                     const ValueId x = make_activations(scene, product);
                     scene.store(Op::matmul, {weights, x}, {}, Type::f32, product.forms[2]);
                     scene.allow(tolerance::of_product(product.type));
                     // A third of the root of K is what a sum is when nothing cancels by chance.
                     if (product.weights[1] < 16) {
                       scene.set_least_scale(std::sqrt(static_cast<double>(product.x[0])) / 3);
                     }
                   }});
}

void add_sizes(Cases& cases, Type type) {
  const bool long_blocks = type_info(type).block_elements > 32;
  const auto depths = long_blocks ? std::array{256, 768, 1280} : std::array{32, 288, 896};
  int turn = 0;
  for (const int64_t m : {1, 2, 3, 8, 9, 16, 17, 33, 64, 65, 128, 130, 300}) {
    const int64_t k = depths[++turn % 3];
    add(cases, {type, dims(k, std::array{41, 150, 48, 128}[turn % 4]), dims(k, m)});
  }
  for (const int64_t k : depths) {
    add(cases, {type, dims(k, 275), dims(k)});
    add(cases, {type, dims(k, 37), dims(k, std::array{1, 9, 65}[++turn % 3]), Source::buffer});
  }
  add(cases, {type, dims(512, 259), dims(512, 70)});
  add(cases, {type, dims(4096, 50), dims(4096)});
  add(cases, {type, dims(4096, 33), dims(4096, 40)});
  add(cases, {type, dims(14336, 35), dims(14336)});
  add(cases, {type, dims(14336, 20), dims(14336, 5)});
  add(cases, {type, dims(256, 9013), dims(256)});
  add(cases, {type, dims(256, 1), dims(256, 3)});
  add(cases, {type, dims(256, 7), dims(256, 20)});
  add(cases, {type, dims(256, 40), dims(256, 0)});
}

void add_arrangements(Cases& cases, Type type) {
  using enum Form;
  const int64_t k = whole_blocks(type, 288);
  add(cases, {type, dims(k, 40), dims(k, 1, 5)});
  add(cases, {type, dims(k, 40), dims(k, 1, 70)});
  add(cases, {type, dims(k, 40), dims(k, 11, 3)});
  add(cases, {type, dims(k, 33, 2, 2), dims(k, 3, 6, 2)});
  add(cases, {type, dims(k, 33, 2), dims(k, 20, 4, 2), Source::buffer, {permuted, permuted}});
  add(cases, {type, dims(k, 40), dims(k, 2), Source::buffer, {padded, strided, transposed}});
  for (const int64_t m : {1, 35}) {
    add(cases, {type, dims(k, 40), dims(k, m), Source::weight, {misaligned, padded, padded}});
    add(cases, {type,
                dims(k, 40),
                dims(k, m),
                Source::weight,
                {dense, strided, strided},
                m == 1 ? Type::bf16 : Type::f16});
  }
  for (const float outlier : {1e4F, 1e6F}) {
    for (const int64_t m : {1, 5, 70}) {
      add(cases, {.type = type, .weights = dims(512, 70), .x = dims(512, m), .outlier = outlier});
    }
  }
}

// One case for each kernel that decodes weights. How work is cut up does not depend on the format,
// so the oldest formats stand for all in the longer lists above.
void add_decodings(Cases& cases, Type type) {
  const int64_t k = whole_blocks(type, 544);
  for (const int64_t m : {1, 3, 20, 40, 130})
    add(cases, {type, dims(k, m < 20 ? 150 : 41), dims(k, m)});
  add(cases, {type, dims(4096, 50), dims(4096)});
  for (const int64_t m : {1, 9}) {
    add(cases, {type, dims(k, 37), dims(k, m), Source::buffer, {Form::padded}});
  }
}

// Attention without the fused operation: K times Q, then transposed V times the probabilities.
void add_attention_products(Cases& cases) {
  using enum Form;
  for (const int64_t tokens : {1, 5, 70}) {
    for (const int64_t cells : {37, 256}) {
      add(cases, {Type::f16,
                  dims(64, cells, 2, 2),
                  dims(64, tokens, 6, 2),
                  Source::buffer,
                  {cache, permuted, dense}});
      add(cases, {Type::f16,
                  dims(cells, 64, 2, 2),
                  dims(cells, tokens, 6, 2),
                  Source::buffer,
                  {cells == 37 ? padded : dense, dense, dense}});
    }
  }
}

// Just over the gigaflop from which a GPU gives plain tensors to its vendor's library.
void add_large_products(Cases& cases) {
  using enum Form;
  constexpr Source kPlain = Source::buffer;
  // Batches with few matrices of weights for many of x, and the other way about.
  add(cases,
      {Type::f32, dims(515, 500, 2), dims(515, 165, 6, 2), kPlain, {padded, padded, padded}});
  add(cases, {Type::f16,
              dims(515, 401, 3, 2),
              dims(515, 203, 6, 2),
              kPlain,
              {padded, permuted, padded},
              Type::f32,
              1e6F});
  add(cases, {Type::f32, dims(512, 1024), dims(512, 960), kPlain});
  add(cases, {Type::f16, dims(512, 512, 4), dims(512, 480, 4), kPlain, {permuted}, Type::f16});
}

void add_shared_weights(Cases& cases, Type type) {
  const std::string group = fmt::format("matmul_{}", name_of(type));
  cases.push_back({group, "tied embedding", [=](Scene& scene) {
                     const ValueId table = scene.matrix(type, 256, 50);
                     const ValueId ids = scene.ids(Type::i32, dims(3), std::array{49L, 0L, 17L});
                     scene.store(Op::matmul, {table, scene.store(Op::get_rows, {table, ids})});
                     scene.allow(tolerance::of_product(type));
                   }});
  cases.push_back({group, "one weight whole, reshaped and in part", [=](Scene& scene) {
                     const ValueId whole = scene.matrix(type, 512, 60);
                     const ValueId x = scene.input(Type::f32, dims(512, 2));
                     const Layout part = Layout::dense(type, dims(512, 40));
                     scene.store(Op::matmul, {whole, x});
                     scene.store(Op::matmul, {scene.reshape(whole, dims(256, 120)),
                                              scene.reshape(x, dims(256, 4))});
                     scene.store(Op::matmul, {scene.subview(whole, part.row_bytes() * 7, part), x});
                     scene.allow(tolerance::of_product(type));
                   }});
  for (const int64_t m : {1, 2}) {
    cases.push_back({group, fmt::format("result over {} rows of x", m), [=](Scene& scene) {
                       const ValueId x = scene.input(Type::f32, dims(256, m));
                       scene.apply_into(x, Op::matmul, {scene.matrix(type, 256, 256), x});
                       scene.allow(tolerance::of_product(type));
                     }});
  }
}

// Weights that f16 could not hold.
void add_extreme_weights(Cases& cases) {
  for (const float amplitude : {1e-30F, 1e-9F, 1e30F}) {
    for (const int64_t m : {1, 130}) {
      cases.push_back(
          {"matmul_bf16", fmt::format("weights of {:g} x {}", amplitude, m), [=](Scene& scene) {
             const ValueId weights = scene.weight(Type::bf16, dims(544, 41), amplitude);
             scene.store(Op::matmul, {weights, scene.input(Type::f32, dims(544, m))});
             scene.allow(tolerance::of_product(Type::bf16));
           }});
    }
  }
}

}  // namespace

void add_matmul_cases(Cases& cases) {
  for (const Type type : real_types()) {
    if (type <= Type::iq4_nl) {
      add_sizes(cases, type);
      add_arrangements(cases, type);
    } else {
      add_decodings(cases, type);
    }
    add_shared_weights(cases, type);
  }
  for (const Type type : kFloatTypes) {
    for (const int64_t m : {1, 19}) {
      add(cases, {type, dims(77, 45), dims(77, m)});
      add(cases, {type, dims(50, 45), dims(50, m), Source::buffer, {Form::transposed}});
    }
    add(cases, {type, dims(1, 45), dims(1, 6), Source::buffer});
  }
  for (const int64_t m : {1, 19}) add(cases, {Type::f8_e4m3, dims(77, 45), dims(77, m)});
  add(cases, {Type::f32,
              dims(1028, 33, 2, 2),
              dims(1028, 3, 6, 2),
              Source::buffer,
              {Form::permuted, Form::permuted, Form::strided}});
  add_attention_products(cases);
  add_large_products(cases);
  add_extreme_weights(cases);
}

}  // namespace outboard::check
