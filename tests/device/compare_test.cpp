// The table is worth no more than its judge.
#include "check/compare.h"

#include <gmock/gmock.h>

#include <cmath>

#include "check/scene.h"
#include "tensor/float16.h"

namespace outboard::check {
namespace {

using testing::HasSubstr;

class Compare : public testing::Test {
 protected:
  Compare() {
    Scene scene(1);
    const ValueId x = scene.input(Type::f32, dims(1000, 50));
    scene.store(Op::copy, {x}, {}, Type::f32, Form::padded);
    scene.allow(tolerance::kInt8Product);
    trial = scene.finish_trial();
    expected = trial.data;
    for (int64_t i = 0; i < 50000; ++i) store(&expected[at(i % 1000, i / 1000)], 1.0F);
    got = expected;
  }

  uint64_t at(int64_t column, int64_t row) const {
    const Value& result = trial.graph.output(trial.graph.nodes[0]);
    return result.offset + result.layout.row_offset(row) + column * sizeof(float);
  }
  std::string problem() const { return compare(trial, got, expected).problem; }

  Trial trial;
  std::vector<std::byte> expected;
  std::vector<std::byte> got;
};

TEST_F(Compare, PassesSmallErrorsUnlessExact) {
  store(&got[at(5, 7)], 1.01F);
  EXPECT_EQ(problem(), "");
  trial.tolerance = tolerance::kExact;
  EXPECT_THAT(problem(), HasSubstr("1/50 rows wrong [7]"));
}

TEST_F(Compare, FindsOneWrongElementInALongRow) {
  store(&got[at(999, 7)], 1.2F);
  EXPECT_THAT(problem(), HasSubstr("row 7 from column 999: got 1.2, expected 1"));
}

TEST_F(Compare, FindsRowsThatAreSlightlyOffThroughout) {
  for (int64_t i = 0; i < 3000; ++i) store(&got[at(i % 1000, 16 + i / 1000)], 1.03F);
  EXPECT_THAT(problem(), HasSubstr("3/50 rows wrong [16-18]"));
}

TEST_F(Compare, NeverPassesNan) {
  store(&got[at(0, 0)], NAN);
  EXPECT_THAT(problem(), HasSubstr("got nan"));
  store(&expected[at(0, 0)], NAN);
  EXPECT_THAT(problem(), HasSubstr("got nan"));
}

TEST_F(Compare, FindsAWriteBetweenRows) {
  store(&got[at(1000, 0)], 0.0F);
  EXPECT_THAT(problem(), HasSubstr("4 stray bytes written, from byte 4000 of f32[1000, 50]"));
}

}  // namespace
}  // namespace outboard::check
