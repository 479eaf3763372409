#include <optional>

#include "graph/validate.h"
#include "support/expect.h"

namespace outboard::check {
namespace {

using enum Type;

Layout of(Type type, int64_t n0, int64_t n1 = 1, int64_t n2 = 1, int64_t n3 = 1) {
  return Layout::dense(type, {n0, n1, n2, n3});
}

struct Use {
  Op op;
  std::vector<Layout> inputs;
  std::optional<Layout> output;
  Parameters parameters;

  Shape check() const {
    Signature signature{op, parameters, {}, output ? &*output : nullptr};
    for (size_t i = 0; i < inputs.size(); ++i) signature.inputs.at(i) = &inputs[i];
    validate(signature);
    return check_signature(signature);
  }
};

TEST(OpTable, GivesTheShapesOfResults) {
  EXPECT_EQ((Use{Op::get_rows, {of(q8_0, 32, 9, 2), of(i32, 5, 2)}}.check()), (Shape{32, 5, 2, 1}));
  EXPECT_EQ((Use{Op::matmul, {of(f16, 8, 3, 2), of(f32, 8, 5, 6, 7)}}.check()),
            (Shape{3, 5, 6, 7}));
  EXPECT_EQ((Use{Op::attention, {of(f32, 8, 3, 4), of(f16, 8, 9, 2), of(f16, 6, 9, 2)}}.check()),
            (Shape{6, 4, 3, 1}));
}

TEST(OpTable, SaysWhyAUseIsWrong) {
  const Layout x = of(f32, 32, 4);
  const Layout one_id = of(i32, 1);
  const Layout ids = of(i32, 4);
  const auto rope = [](const RopeParameters& parameters) { return Parameters::of(parameters); };
  const std::vector<std::pair<std::string_view, Use>> wrong = {
      {"unknown operation 999", {Op{999}, {x}}},
      {"input 1 is missing", {Op::add, {x}}},
      {"at most 1 inputs", {Op::copy, {x, x}}},
      {"a parameter that this version does not know", {Op::scale, {x}, x, {{0, 0, 1}}}},
      {"the result has shape [32, 4], not [32]", {Op::add, {x, x}, of(f32, 32)}},
      {"element counts differ: f32[32, 4] and f32[32]", {Op::copy, {x}, of(f32, 32)}},
      {"no conversion", {Op::copy, {of(f32, 256)}, of(q4_k, 256)}},
      {"no conversion", {Op::copy, {of(f16, 4)}, ids}},
      {"row ids cannot be f32", {Op::get_rows, {x, x}}},
      {"at most three dimensions", {Op::get_rows, {x, of(i32, 1, 1, 1, 2)}}},
      {"the table cannot be i8", {Op::get_rows, {of(i8, 4), ids}}},
      {"differ in their batches", {Op::get_rows, {x, of(i32, 4, 2)}}},
      {"the result cannot be i32", {Op::get_rows, {x, ids}, of(i32, 32, 4)}},
      {"needs a table", {Op::set_rows, {x, ids}}},
      {"the rows cannot be q8_0", {Op::set_rows, {of(q8_0, 32, 4), ids}, x}},
      {"the table cannot be q6_k", {Op::set_rows, {of(f32, 256), one_id}, of(q6_k, 256)}},
      {"rows do not fit", {Op::set_rows, {x, ids}, of(f16, 16, 9)}},
      {"rows do not fit", {Op::set_rows, {x, ids}, of(f16, 32, 0)}},
      {"each row needs an id", {Op::set_rows, {x, one_id}, x}},
      {"an input cannot be i32", {Op::add, {x, ids}}},
      {"does not repeat", {Op::add, {x, of(f32, 5)}}},
      {"does not repeat", {Op::add, {x, of(f32, 0)}}},
      {"unknown function 26", {Op::unary, {x}, x, {{kFunctionCount}}}},
      {"shapes differ", {Op::gated, {x, of(f32, 32)}}},
      {"epsilon is -1", {Op::rms_norm, {x}, x, Parameters::of(NormParameters{-1})}},
      {"not negative", {Op::softmax, {x}, x, Parameters::of(SoftmaxParameters{1, -1})}},
      {"the mask cannot be i32", {Op::softmax, {x, of(i32, 32, 4)}}},
      {"the mask does not cover", {Op::softmax, {x, of(f16, 32, 3)}}},
      {"sinks must be one dense row of at least 1", {Op::softmax, {x, x, of(f32, 0)}}},
      {"unknown pairing 2", {Op::rope, {x, one_id}, x, rope({32, RopePairs{2}})}},
      {"cannot rotate 34 of 32", {Op::rope, {x, one_id}, x, rope({34})}},
      {"cannot rotate 3 of 32", {Op::rope, {x, one_id}, x, rope({3})}},
      {"the base is 0", {Op::rope, {x, one_id}, x, rope({32, {}, 0})}},
      {"positions cannot be i64", {Op::rope, {x, of(i64, 1)}, x, rope({32})}},
      {"each token needs a position", {Op::rope, {x, ids}, x, rope({32})}},
      {"at least 16 values", {Op::rope, {x, one_id, of(f32, 15)}, x, rope({32})}},
      {"a matrix cannot be i8", {Op::matmul, {of(i8, 32), x}}},
      {"equally long", {Op::matmul, {of(f16, 16), x}}},
      {"and not empty", {Op::matmul, {of(f16, 0), of(f32, 0)}}},
      {"batches do not divide", {Op::matmul, {of(f16, 32, 1, 2), of(f32, 32, 1, 3)}}},
      {"the result cannot be f16", {Op::matmul, {x, x}, of(f16, 4, 4)}},
      {"values cannot be i32", {Op::attention, {x, x, of(i32, 32, 4)}}},
      {"the same cells", {Op::attention, {x, x, of(f16, 32, 5)}}},
      {"at least one", {Op::attention, {x, of(f16, 32, 0), of(f16, 32, 0)}}},
      {"limited to 1024", {Op::attention, {x, x, of(f16, 1025, 4)}}},
  };
  for (const auto& entry : wrong) {
    EXPECT_TRUE(refuses([&] { entry.second.check(); }, entry.first)) << entry.first;
  }
}

}  // namespace
}  // namespace outboard::check
