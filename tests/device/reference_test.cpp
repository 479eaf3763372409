// The oracle itself, against values worked out by hand.
#include <gmock/gmock.h>

#include <cmath>

#include "check/cases/cases.h"
#include "check/checker.h"
#include "device/cpu/cpu_device.h"

namespace outboard::check {
namespace {

using Floats = std::vector<float>;
constexpr float kMasked = -INFINITY;
const float kLog3 = std::log(3.0F);

auto near(const Floats& values) { return testing::Pointwise(testing::FloatNear(2e-6F), values); }

class Reference : public testing::Test {
 protected:
  ValueId given(const Shape& shape, const Floats& values, Type type = Type::f32) {
    return scene.input(type, shape, Form::dense, [&](int64_t column, int64_t row) {
      return values.at(row * shape[0] + column);
    });
  }
  ValueId given(const Floats& values) { return given(dims(std::ssize(values)), values); }
  ValueId whole(const Floats& values) { return given(dims(std::ssize(values)), values, Type::i32); }

  Floats result_of(ValueId id) {
    const Trial trial = scene.finish_trial();
    const std::vector<std::byte> data = LoadedTrial(workspace, trial).run();
    const Value& value = trial.graph.values[id];
    Floats result(value.layout.elements());
    std::memcpy(result.data(), &data[value.offset], value.layout.span_bytes());
    return result;
  }
  Floats run(Op op, std::initializer_list<ValueId> inputs, const Parameters& parameters = {}) {
    return result_of(scene.store(op, inputs, parameters));
  }
  Floats softmax(std::initializer_list<ValueId> inputs, const SoftmaxParameters& parameters = {}) {
    return run(Op::softmax, inputs, Parameters::of(parameters));
  }
  // At position 2, with base 4: the two pairs turn by 2 and by 1.
  Floats rope(const Floats& x, const RopeParameters& parameters, ValueId divisors = kNoValue) {
    return run(Op::rope, {given(x), whole({2}), divisors}, Parameters::of(parameters));
  }

  Scene scene{0};
  LocalWorkspace workspace{std::make_shared<Engine>(cpu::open_device({.reference = true}))};
};

TEST_F(Reference, MovesRows) {
  const Floats six = {1, 2, 3, 4, 5, 6};
  EXPECT_THAT(run(Op::copy, {scene.permute(given(dims(3, 2), six), {1, 0, 2, 3})}),
              near({1, 4, 2, 5, 3, 6}));
  EXPECT_THAT(run(Op::get_rows, {given(dims(2, 3), six), whole({2, 0})}), near({5, 6, 1, 2}));
  const Parameters margins = Parameters::of(PadParameters{{{{1, 0}, {0, 1}}}});
  EXPECT_THAT(run(Op::pad, {given(dims(2), {1, 2})}, margins), near({0, 1, 2, 0, 0, 0}));
  const ValueId table = given(dims(2, 3), six);
  scene.apply_into(table, Op::set_rows, {given(dims(2, 2), {7, 8, 9, 10}), whole({2, 0})});
  EXPECT_THAT(result_of(table), near({9, 10, 3, 4, 7, 8}));
  scene.expect_index_fault();
  EXPECT_THAT(run(Op::get_rows, {given(dims(2, 3), six), whole({3, 1})}), near({0, 0, 3, 4}));
}

TEST_F(Reference, RepeatsTheSecondOperand) {
  const Floats x = {2, 4, 6, 8};
  EXPECT_THAT(run(Op::add, {given(x), given({10, 20})}), near({12, 24, 16, 28}));
  EXPECT_THAT(run(Op::subtract, {given(dims(2, 2), x), given(dims(1, 2), {1, 2})}),
              near({1, 3, 4, 6}));
  EXPECT_THAT(run(Op::multiply, {given(dims(2, 2), x), given({1, -1})}), near({2, -4, 6, -8}));
  EXPECT_THAT(run(Op::divide, {given(x), given({2})}), near({1, 2, 3, 4}));
  EXPECT_THAT(run(Op::scale, {given(x)}, Parameters::of(ScaleParameters{0.5F, 1})),
              near({2, 3, 4, 5}));
  EXPECT_THAT(run(Op::clamp, {given(x)}, Parameters::of(ClampParameters{3, 7})),
              near({3, 4, 6, 7}));
}

TEST_F(Reference, RepeatsTheFirstOperandWhereItHasOneElement) {
  EXPECT_THAT(run(Op::power, {given(dims(1, 2), {2, 3}), given({1, 2})}), near({2, 4, 3, 9}));
}

TEST_F(Reference, RoundsToEvenAndSaturatesNarrowIntegers) {
  const auto through = [&](Type type, const Floats& values) {
    return run(Op::copy, {scene.apply(Op::copy, {given(values)}, {}, type)});
  };
  EXPECT_THAT(through(Type::u8, {-3, 0.5F, 1.5F, 254.5F, 300, NAN}), near({0, 0, 2, 254, 255, 0}));
  EXPECT_THAT(through(Type::u16, {2.5F, 40000.7F, 1e9F}), near({2, 40001, 65535}));
  EXPECT_THAT(through(Type::i8, {-200, -2.5F, 127.5F}), near({-128, -2, 127}));
}

TEST_F(Reference, MultipliesIntegers) {
  const ValueId weights = given(dims(2, 2), {-128, 127, 3, 4}, Type::i8);
  const ValueId x = given(dims(2), {-128, 2}, Type::i8);
  EXPECT_THAT(run(Op::copy, {scene.apply(Op::matmul, {weights, x}, {}, Type::i32)}),
              near({16638, -376}));
}

TEST_F(Reference, HidesLaterCells) {
  EXPECT_THAT(softmax({given(dims(2, 3), Floats(6))}, {.visible = Visible::causal, .past = -1}),
              near({0, 0, 1, 0, 0.5F, 0.5F}));
}

TEST_F(Reference, EvaluatesEveryFunction) {
  // At 0.5 and -1, in the order of their numbers.
  const std::array<Floats, kFunctionCount> expected = {{{0.5F, 1},
                                                        {1, -1},
                                                        {-0.5F, 1},
                                                        {1, 0},
                                                        {0.462117F, -0.761594F},
                                                        {0.5F, -0.632121F},
                                                        {0.5F, 0},
                                                        {0.622459F, 0.268941F},
                                                        {0.345714F, -0.158808F},
                                                        {0.350388F, -0.154204F},
                                                        {0.345731F, -0.158655F},
                                                        {0.311230F, -0.268941F},
                                                        {1.648721F, 0.367879F},
                                                        {-0.693147F},
                                                        {0.25F, 1},
                                                        {0.707107F},
                                                        {0.479426F, -0.841471F},
                                                        {0.877583F, 0.540302F},
                                                        {0.648721F, -0.632121F},
                                                        {0.974077F, 0.313262F},
                                                        {0.583333F, 0.333333F},
                                                        {0.291667F, -0.333333F},
                                                        {0, -1},
                                                        {1, -1},
                                                        {1, -1},
                                                        {0, -1},
                                                        {0, -1},
                                                        {2, -1},
                                                        {1.414214F},
                                                        {0.520500F, -0.842701F},
                                                        {0.405465F}}};
  for (uint32_t i = 0; i < kFunctionCount; ++i) {
    const ValueId x = given(dims(std::ssize(expected[i])), {0.5F, -1});
    EXPECT_THAT(run(Op::unary, {x}, with(static_cast<Function>(i))), near(expected[i])) << i;
  }
  EXPECT_THAT(run(Op::gated, {given({2, -2}), given({-3, 3})}, with(Function::relu)),
              near({-6, 0}));
}

TEST_F(Reference, Normalises) {
  EXPECT_THAT(run(Op::rms_norm, {given({1, -7})}, with_epsilon(75)), near({0.1F, -0.7F}));
  EXPECT_THAT(run(Op::layer_norm, {given({1, 7})}, with_epsilon(16)), near({-0.6F, 0.6F}));
}

// The plugin's tests hold the other rearrangements, windows and recurrences to ggml's.
TEST_F(Reference, CropsAndFindsExtremes) {
  EXPECT_THAT(run(Op::pad, {given({1, 2, 3})}, Parameters::of(PadParameters{{{{-1, 2}}}})),
              near({2, 3, 0, 0}));
  const auto extreme = [&](Reduction reduction) {
    return run(Op::reduce, {given({2, NAN, -5, 2})}, Parameters::of(ReduceParameters{reduction}));
  };
  EXPECT_THAT(extreme(Reduction::maximum), near({2}));
  EXPECT_THAT(extreme(Reduction::minimum), near({-5}));
  EXPECT_TRUE(std::isnan(extreme(Reduction::maximum_or_nan)[0]));
  EXPECT_TRUE(std::isnan(extreme(Reduction::minimum_or_nan)[0]));
}

TEST_F(Reference, SortsStablyWithNanLast) {
  const ValueId x = given({2, NAN, -5, 2, 7});
  const ValueId columns = scene.apply(
      Op::argsort, {x}, Parameters::of(SortParameters{Order::descending, 5}), Type::i32);
  EXPECT_THAT(run(Op::copy, {columns}), near({4, 0, 3, 2, 1}));
}

TEST_F(Reference, ScalesMasksAndCapsScores) {
  EXPECT_THAT(softmax({given({0, kLog3 / 2, 9}), given({0, 0, kMasked})}, {2}),
              near({0.25F, 0.75F, 0}));
  EXPECT_THAT(softmax({given({1, 2}), given({kMasked, kMasked})}), near({0, 0}));
  EXPECT_THAT(softmax({given({0, 0}), kNoValue, given({kLog3})}), near({0.2F, 0.2F}));
  EXPECT_THAT(softmax({given({0, 1000})}, {.soft_cap = kLog3}), near({0.25F, 0.75F}));
  // Three heads and a bias of 4 have the slopes 1/4, 1/16 and 1/2.
  EXPECT_THAT(softmax({given(dims(2, 1, 3), Floats(6)), given({0, 16 * std::log(2.0F)})}, {1, 4}),
              near({1 / 17.0F, 16 / 17.0F, 1 / 3.0F, 2 / 3.0F, 1 / 257.0F, 256 / 257.0F}));
}

TEST_F(Reference, TurnsPairs) {
  const float c1 = 0.540302F;
  const float s1 = 0.841471F;
  const float c2 = -0.416147F;
  const float s2 = 0.909297F;
  using enum RopePairs;
  EXPECT_THAT(rope({1, 0, 0, 1, 5, 6}, {4, adjacent, 4}), near({c2, s2, -s1, c1, 5, 6}));
  EXPECT_THAT(rope({1, 0, 0, 1}, {4, halves, 4}), near({c2, -s1, s2, c1}));
  EXPECT_THAT(rope({1, 0, 1, 0}, {4, adjacent, 4}, given({2, 0.5F})), near({c1, s1, c2, s2}));
  // YaRN leaves the first pair's frequency alone, and scales the second's.
  EXPECT_THAT(rope({2, 0, 2, 0}, {4, adjacent, 4, 2, 0.5F, 1, 0, 1}), near({c2, s2, c2, s2}));
}

TEST_F(Reference, MultipliesMatricesThatNeighboursShare) {
  EXPECT_THAT(
      run(Op::matmul, {given(dims(2, 3), {1, 2, 3, 4, 5, 6}), given(dims(2, 2), {1, 10, 0, 1})}),
      near({21, 43, 65, 2, 4, 6}));
  EXPECT_THAT(run(Op::matmul, {given(dims(1, 1, 2), {1, 10}), given(dims(1, 1, 4), {1, 2, 3, 4})}),
              near({1, 2, 30, 40}));
}

TEST_F(Reference, AttendsAndPutsHeadsBeforeTokens) {
  const ValueId q = given(dims(1, 2, 2), {1, 1, -1, 0});
  const ValueId k = given(dims(1, 2), {0, kLog3});
  const ValueId v = given(dims(1, 2), {4, 8});
  const ValueId mask = given(dims(2, 2), {0, 0, kMasked, 0});
  EXPECT_THAT(run(Op::attention, {q, k, v, mask}, Parameters::of(SoftmaxParameters{})),
              near({7, 5, 8, 8}));
}

}  // namespace
}  // namespace outboard::check
