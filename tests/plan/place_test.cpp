#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "graph/builder.h"
#include "plan/plan.h"

namespace outboard {
namespace {

ValueId row_of(GraphBuilder& builder, int64_t floats) {
  return builder.view(1, 0, Layout::dense(Type::f32, {floats, 1, 1, 1}));
}

TEST(Place, AnInPlaceChainNeedsRoomForOneResult) {
  GraphBuilder builder;
  ValueId x = row_of(builder, 1024);
  for (int i = 0; i < 50; ++i) x = builder.apply(Op::softmax, {x});
  EXPECT_EQ(make_plan(builder.finish(), {}).scratch.bytes, 4096);
}

TEST(Place, AnInputThatIsNeededLaterKeepsItsBytes) {
  GraphBuilder builder;
  const ValueId x = builder.apply(Op::scale, {row_of(builder, 1024)});
  builder.apply_into(row_of(builder, 1024), Op::add, {builder.apply(Op::softmax, {x}), x});
  EXPECT_EQ(make_plan(builder.finish(), {}).scratch.bytes, 2 * 4096);
}

TEST(Place, AnOptionalInputUnderTheOutputIsCopiedFirst) {
  GraphBuilder builder;
  const ValueId x = row_of(builder, 64);
  builder.apply_into(x, Op::softmax, {x, kNoValue, x});
  const Graph graph = make_plan(builder.finish(), {}).graph;
  ASSERT_EQ(graph.nodes.size(), 2);
  EXPECT_EQ(graph.nodes[1].inputs[0], x);
  EXPECT_EQ(graph.nodes[1].inputs[2], graph.nodes[0].output);
}

TEST(Place, AChainNeedsRoomForTwoResults) {
  GraphBuilder builder;
  ValueId x = row_of(builder, 1024);
  for (int i = 0; i < 50; ++i) x = builder.apply(Op::pad, {x});
  EXPECT_EQ(make_plan(builder.finish(), {}).scratch.bytes, 2 * 4096);
}

TEST(Place, TemporariesThatLiveTogetherShareNoByte) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<uint8_t, uint8_t>>& choices) {
    // Node i makes temporary i, and reads an earlier one.
    GraphBuilder builder;
    std::vector<ValueId> results = {builder.apply(Op::copy, {row_of(builder, 1)})};
    std::vector<size_t> last_use = {0};
    for (const auto& [size, pick] : choices) {
      const size_t read = pick % results.size();
      const ValueId first = builder.subview(results[read], 0, builder.layout(results[0]));
      last_use[read] = results.size();
      last_use.push_back(results.size());
      results.push_back(builder.apply(Op::add, {row_of(builder, 1 + size * 3), first}));
    }
    const Plan plan = make_plan(builder.finish(), {});
    const auto& begin = plan.scratch.offsets;
    const auto end = [&](size_t i) { return begin[i] + plan.graph.temporaries[i]; };
    for (size_t i = 0; i < results.size(); ++i) {
      RC_ASSERT((begin[i] % kScratchAlignment == 0 && end(i) <= plan.scratch.bytes));
      for (size_t later = i + 1; later <= last_use[i]; ++later) {
        RC_ASSERT((end(i) <= begin[later] || end(later) <= begin[i]));
      }
    }
  }));
}

}  // namespace
}  // namespace outboard
