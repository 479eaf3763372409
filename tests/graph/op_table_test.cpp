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

void expect_refusals(const std::vector<std::pair<std::string_view, Use>>& wrong) {
  for (const auto& entry : wrong) {
    EXPECT_TRUE(refuses([&] { entry.second.check(); }, entry.first)) << entry.first;
  }
}

TEST(OpTable, GivesTheShapesOfResults) {
  EXPECT_EQ((Use{Op::get_rows, {of(q8_0, 32, 9, 2), of(i32, 5, 2)}}.check()), (Shape{32, 5, 2, 1}));
  EXPECT_EQ((Use{Op::matmul, {of(f16, 8, 3, 2), of(f32, 8, 5, 6, 7)}}.check()),
            (Shape{3, 5, 6, 7}));
  EXPECT_EQ((Use{Op::attention, {of(f32, 8, 3, 4), of(f16, 8, 9, 2), of(f16, 6, 9, 2)}}.check()),
            (Shape{6, 4, 3, 1}));
  EXPECT_EQ((Use{Op::subtract, {of(f32, 1, 3, 4), of(f16, 5, 1, 2)}}.check()), (Shape{5, 3, 4, 1}));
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
      {"no conversion", {Op::copy, {of(f16, 4)}, of(i64, 4)}},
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
      {"unknown function 31", {Op::unary, {x}, x, {{kFunctionCount}}}},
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
      {"the result cannot be i32", {Op::matmul, {x, x}, of(i32, 4, 4)}},
      {"the result cannot be f32", {Op::matmul, {of(i8, 32), of(i8, 32)}, of(f32, 1)}},
      {"could overflow i32", {Op::matmul, {of(i8, 1 << 17), of(i8, 1 << 17)}}},
      {"unknown kind of visibility 2", {Op::softmax, {x}, x, {{0, 0, 0, 2}}}},
      {"a past of 3 goes only with", {Op::softmax, {x}, x, {{0, 0, 0, 0, 3}}}},
      {"values cannot be i32", {Op::attention, {x, x, of(i32, 32, 4)}}},
      {"the same cells", {Op::attention, {x, x, of(f16, 32, 5)}}},
      {"at least one", {Op::attention, {x, of(f16, 32, 0), of(f16, 32, 0)}}},
      {"limited to 1024", {Op::attention, {x, x, of(f16, 1025, 4)}}},
  };
  expect_refusals(wrong);
}

TEST(OpTable, BoundsSortsAndExperts) {
  const Layout x = of(f32, 32, 2, 4);
  const Layout experts = of(q8_0, 32, 5, 9);
  const Layout ids = of(i32, 2, 4);
  const auto sections = [](RopePairs pairs, std::array<int32_t, 4> lengths) {
    return Parameters::of(
        RopeParameters{.rotated = 32, .pairs = pairs, .axes = RopeAxes::runs, .sections = lengths});
  };
  EXPECT_EQ((Use{Op::matmul_experts, {experts, x, ids}}.check()), (Shape{5, 2, 4, 1}));
  expect_refusals({
      {"experts lie along", {Op::matmul_experts, {of(f16, 32, 5, 0), x, ids}}},
      {"ids cannot be i64", {Op::matmul_experts, {experts, x, of(i64, 2, 4)}}},
      {"each token needs a row of ids", {Op::matmul_experts, {experts, x, of(i32, 2, 3)}}},
      {"one for each expert", {Op::matmul_experts, {experts, x, of(i32, 4, 4)}}},
      {"each row needs an id", {Op::add_rows, {x, of(f32, 32, 9), of(i32, 1, 4)}}},
      {"do not fit the table", {Op::add_rows, {x, of(f32, 31, 9), ids}}},
      {"cannot take 33 of 32", {Op::argsort, {x}, {}, {{0, 33}}}},
      {"the result cannot be f32", {Op::argsort, {x}, x, {{0, 32}}}},
      {"unknown reduction 6", {Op::reduce, {x}, {}, {{6}}}},
      {"nothing to reduce", {Op::reduce, {of(f32, 0, 3)}}},
      {"a square matrix", {Op::solve_triangular, {x, x}}},
      {"sections go with", {Op::rope, {x, of(i32, 4, 4)}, x, sections(RopePairs::halves, {})}},
      {"sections go with", {Op::rope, {x, of(i32, 4, 4)}, x, sections(RopePairs::halves, {3, -1})}},
      {"need pairs of halves",
       {Op::rope, {x, of(i32, 4, 4)}, x, sections(RopePairs::adjacent, {1})}},
      {"each token needs a position",
       {Op::rope, {x, of(i32, 4)}, x, sections(RopePairs::halves, {1})}},
  });
}

TEST(OpTable, BoundsWindows) {
  const Layout x = of(f32, 12, 6, 4, 2);
  const auto along = [](const Window& window) {
    return Parameters::of(WindowParameters{{window, Window{}}});
  };
  const auto margins = [](int32_t before, int32_t after) {
    return Parameters::of(PadParameters{{{{before, after}}}});
  };
  EXPECT_EQ((Use{Op::pool, {x}, {}, along({3, 2, 1, 1, 0})}.check()), (Shape{6, 6, 4, 2}));
  EXPECT_EQ((Use{Op::fold, {x}, {}, along({3, 2, 1, 1, 0})}.check()), (Shape{12, 4, 4, 2}));
  expect_refusals({
      {"out of range for 12", {Op::pad, {x}, {}, margins(-13, 0)}},
      {"out of range for 12", {Op::pad, {x}, {}, margins(INT32_MAX, -INT32_MAX)}},
      {"an input cannot be q8_0", {Op::pad, {of(q8_0, 32)}}},
      {"an input cannot be i32", {Op::pad, {of(i32, 4)}, of(f32, 4)}},
      {"needs a result", {Op::fill}},
      {"must be positive", {Op::pool, {x}, {}, along({3, 0})}},
      {"cannot be dilated", {Op::pool, {x}, {}, along({3, 1, 2})}},
      {"a window of 13 does not fit", {Op::pool, {x}, {}, along({13})}},
      {"out of range", {Op::fold, {x}, {}, along({3, INT32_MAX})}},
      {"not whole windows of 5", {Op::fold, {x}, {}, along({5})}},
      {"0 channels do not divide", {Op::unfold, {x}, {}, Parameters::of(UnfoldParameters{{}, 0})}},
      {"needs a filter", {Op::convolve_channels, {x, of(f32, 3, 1, 3)}, {}, along({3})}},
      {"an input is empty", {Op::resize, {of(f32, 0)}, x}},
      {"unknown filter 4", {Op::resize, {x}, x, {{4}}}},
  });
}

TEST(OpTable, BoundsOperationsOnMaps) {
  const Layout map = of(f32, 12, 8, 4, 2);
  const Layout scales = of(f32, 2);
  const Parameters pairs = Parameters::of(WindowParameters{{Window{2, 2}, Window{2}}});
  const auto windows = [](const WindowAttentionParameters& window) {
    return Parameters::of(window);
  };
  EXPECT_EQ((Use{Op::convolve, {map, of(f16, 4, 2, 2, 9)}, {}, pairs}.check()),
            (Shape{9, 4, 3, 2}));
  EXPECT_EQ((Use{Op::window_attention, {map, scales, of(f32, 2, 49)}, {}, windows({4, 3})}.check()),
            (Shape{4, 8, 4, 2}));
  EXPECT_EQ((Use{Op::pooled_attention, {map, scales}, {}, windows({3})}.check()),
            (Shape{4, 6, 2, 2}));
  expect_refusals({
      {"not as large as the window", {Op::convolve, {map, of(f32, 12, 2, 3, 5)}, {}, pairs}},
      {"whole groups", {Op::convolve, {map, of(f32, 5, 2, 2, 4)}, {}, pairs}},
      {"whole groups", {Op::convolve, {map, of(f32, 4, 2, 2, 4)}, {}, pairs}},
      {"at least 5 values", {Op::convolve, {map, of(f32, 12, 2, 2, 5), scales}, {}, pairs}},
      {"for each scale", {Op::window_attention, {map, of(f32, 3)}, {}, windows({4})}},
      {"must be 1 to 64, not 0", {Op::window_attention, {map, scales}}},
      {"8 x 4 is not whole windows of 8", {Op::window_attention, {map, scales}, {}, windows({8})}},
      {"cannot be shifted by 4", {Op::window_attention, {map, scales}, {}, windows({4, 4})}},
      {"cannot be shifted by -1", {Op::window_attention, {map, scales}, {}, windows({4, -1})}},
      {"a dense f32[2, 49]",
       {Op::window_attention, {map, scales, of(f32, 2, 9)}, {}, windows({4})}},
      {"cannot be shifted", {Op::pooled_attention, {map, scales}, {}, windows({2, 1})}},
      {"a window of 5 does not fit", {Op::pooled_attention, {map, scales}, {}, windows({5})}},
  });
}

TEST(OpTable, BoundsRecurrences) {
  const Layout state = of(f32, 8, 6, 4, 2);
  const Layout k = of(f32, 8, 4, 3, 2);
  const Layout v = of(f32, 6, 4, 3, 2);
  const Layout one = of(f32, 1, 4, 3, 2);
  const Layout wide = of(f32, 257, 4, 3, 2);
  const Layout three_heads = of(f32, 8, 3, 3, 2);
  const Parameters two = Parameters::of(RecurrenceParameters{1, 2});
  EXPECT_EQ((Use{Op::delta_rule, {state, k, k, v, one, one}, {}, two}.check()),
            (Shape{24, 38, 1, 1}));
  expect_refusals({
      {"cannot give 0 states", {Op::delta_rule, {state, k, k, v, one, one}}},
      {"not 257", {Op::delta_rule, {state, wide, wide, v, one, one}, {}, two}},
      {"q must be [8, 4, 3, 2]",
       {Op::delta_rule, {state, three_heads, three_heads, v, one, one}, {}, two}},
      {"g must be [8, 4, 3, 2]", {Op::delta_rule, {state, k, k, v, v, one}, {}, two}},
      {"must be dense",
       {Op::delta_rule, {state, k, k, v, one, one}, Layout{f32, {24, 38, 1, 1}, {4, 100}}, two}},
      {"the state must be [6, 8, 4, 2]", {Op::linear_attention, {state, k, k, v, k}, {}, two}},
      {"b cannot be f16", {Op::wkv7, {state, k, k, v, k, k, of(f16, 8, 4, 3, 2)}, {}, two}},
      {"ids must be [2]",
       {Op::selective_scan, {state, k, k, v, of(f32, 1, 4), one, of(i32, 1)}, {}, two}},
  });
}

}  // namespace
}  // namespace outboard::check
