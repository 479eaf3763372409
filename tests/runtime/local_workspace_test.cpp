#include <cstring>

#include "runtime/fixture.h"

namespace outboard::check {
namespace {

using Floats = std::vector<float>;

class Local : public testing::Test, protected StrictWorkspace {
 protected:
  static std::span<const std::byte> bytes_of(const Floats& values) {
    return std::as_bytes(std::span(values));
  }

  // result = matrix * input + input
  Graph product() {
    workspace.write_weight(matrix, bytes_of({1, 2, 3, 4}));
    workspace.write(input, bytes_of({10, 100}));
    GraphBuilder builder;
    const Layout row = Layout::dense(Type::f32, dims(2));
    const ValueId x = builder.view(input.buffer, 0, row);
    const ValueId w = builder.view(matrix.buffer, 0, Layout::dense(Type::f32, dims(2, 2)));
    builder.apply_into(builder.view(input.buffer, 8, row), Op::add,
                       {builder.apply(Op::matmul, {w, x}), x});
    return builder.finish();
  }

  Floats run(PlanId plan) {
    workspace.run(plan);
    Floats result(2);
    std::memcpy(result.data(), read_bytes(workspace, {input.buffer, 8, 8}).data(), 8);
    return result;
  }

  // Stores a temporary of this many floats, since two nodes far apart cannot fuse.
  Graph through_scratch(int64_t floats) {
    GraphBuilder builder;
    const Layout layout = Layout::dense(Type::f32, dims(floats));
    const ValueId x = builder.view(workspace.allocate(floats * 4), 0, layout);
    builder.apply_into(x, Op::copy, {builder.apply(Op::copy, {x})});
    return builder.finish();
  }

  Region matrix{workspace.allocate(16), 0, 16};
  Region input{workspace.allocate(16), 0, 8};
};

TEST_F(Local, PacksAWeightOnceAndCompilesAPlanOnce) {
  const Graph graph = product();
  const PlanId first = workspace.prepare(graph);
  const PlanId second = workspace.prepare(graph);
  for (const PlanId plan : {first, second, first}) EXPECT_EQ(run(plan), (Floats{220, 530}));
  EXPECT_EQ(ledger.packs, 1);
  EXPECT_EQ(ledger.compiles, 2);
  EXPECT_EQ(workspace.step_count(first), 1);
}

TEST_F(Local, APlanFollowsAWeightThatIsWrittenAgain) {
  const PlanId plan = workspace.prepare(product());
  workspace.run(plan);
  workspace.write({matrix.buffer, 0, 4}, bytes_of({2}));
  EXPECT_EQ(run(plan), (Floats{230, 530}));
  workspace.write_weight(matrix, bytes_of({0, 0, 1, 0}));
  EXPECT_EQ(run(plan), (Floats{10, 110}));
}

TEST_F(Local, APlanFollowsScratchMemoryThatGrew) {
  const PlanId small = workspace.prepare(through_scratch(10));
  workspace.run(small);
  workspace.run(workspace.prepare(through_scratch(10000)));
  workspace.run(small);
  workspace.finish();
  EXPECT_EQ(ledger.compiles, 3);
}

TEST_F(Local, FreeingABufferDropsItsPlansAlone) {
  const PlanId kept = workspace.prepare(through_scratch(10));
  const PlanId plan = workspace.prepare(product());
  workspace.run(plan);
  workspace.free(matrix.buffer);
  EXPECT_TRUE(refuses([&] { workspace.run(plan); }, "a buffer that it uses was freed"));
  EXPECT_TRUE(refuses([&] { workspace.free(matrix.buffer); }, "no buffer 1"));
  workspace.drop(plan);
  workspace.run(kept);
  workspace.finish();
}

TEST_F(Local, RefusesBadRegionsAndGoesOn) {
  const BufferId buffer = input.buffer;
  EXPECT_TRUE(refuses([&] { workspace.fill({buffer, 9, 8}, 1); }, "outside buffer 2 of 16 bytes"));
  EXPECT_TRUE(refuses([&] { workspace.mark_weight({buffer, 8, UINT64_MAX - 7}); }, "outside"));
  EXPECT_TRUE(refuses([&] { workspace.write(input, Bytes(7)); }, "7 bytes were given"));
  EXPECT_TRUE(refuses([&] { workspace.copy(input, {buffer, 7, 8}); }, "overlap"));
  workspace.fill({buffer, 16, 0}, 1);
  EXPECT_EQ(read_bytes(workspace, {buffer, 0, 16}), Bytes(16));
}

TEST_F(Local, AWeightWhoseUploadFailsLeavesTheOldBytes) {
  workspace.fill(matrix, 7);
  int pieces = 0;
  const auto breaks = [&](std::span<std::byte>) { require(++pieces < 2, "cut off"); };
  EXPECT_TRUE(refuses([&] { workspace.write_weight_from(matrix, breaks); }, "cut off"));
  EXPECT_EQ(read_bytes(workspace, matrix), Bytes(16, std::byte{7}));
}

TEST_F(Local, NewBuffersAndTemporariesShowNothingOfEarlierUse) {
  GraphBuilder builder;
  const Layout four = Layout::dense(Type::f32, dims(4));
  const ValueId target = builder.view(input.buffer, 0, four);
  const ValueId temporary = builder.apply(Op::copy, {builder.subview(target, 0, four)});
  builder.apply_into(target, Op::copy, {temporary});
  Graph graph = builder.finish();
  graph.temporaries[0] = 32;
  graph.nodes[1].inputs[0] = graph.add_value({Storage::temporary, 0, 16, four});  // Never written.
  workspace.write({input.buffer, 0, 1}, Bytes{std::byte{1}});
  EXPECT_EQ(read_bytes(workspace, {input.buffer, 1, 15}), Bytes(15));
  workspace.run(workspace.prepare(graph));
  EXPECT_EQ(read_bytes(workspace, {input.buffer, 0, 16}), Bytes(16));
}

TEST_F(Local, WorkspacesShareOneQuotaAndGiveItBack) {
  const uint64_t before = workspace.memory().free_bytes;
  {
    LocalWorkspace other(engine);
    other.allocate(before);
    EXPECT_EQ(ledger.live_bytes, 0);
    EXPECT_TRUE(
        refuses([&] { workspace.allocate(1); }, "0 B of 1.0 MiB", ErrorCode::out_of_memory));
  }
  EXPECT_TRUE(refuses([&] { workspace.allocate(UINT64_MAX); }, "EiB", ErrorCode::out_of_memory));
  EXPECT_EQ(workspace.memory().free_bytes, before);
  workspace.run(workspace.prepare(product()));
  workspace.free(matrix.buffer);
  workspace.free(input.buffer);
  EXPECT_EQ(workspace.memory().free_bytes, kLimit);
  EXPECT_EQ(ledger.live_bytes, 0);
}

TEST_F(Local, WhatIsReportedFreeCanBeAllocated) {
  LocalWorkspace odd(std::make_shared<Engine>(open_strict_device(ledger), 1000));
  EXPECT_NO_THROW(odd.allocate(odd.memory().free_bytes));
}

TEST_F(Local, OldPlansOutliveOneThatFindsNoScratchMemory) {
  const PlanId small = workspace.prepare(through_scratch(10));
  EXPECT_TRUE(refuses([&] { workspace.prepare(through_scratch(kLimit / 6)); }, "cannot allocate",
                      ErrorCode::out_of_memory));
  workspace.run(small);
  workspace.finish();
}

TEST_F(Local, BoundsItsPlans) {
  for (size_t i = 0; i < kMaxPlans; ++i) workspace.prepare({});
  EXPECT_TRUE(refuses([&] { workspace.prepare({}); }, "drop some"));
  workspace.drop(1);
  EXPECT_EQ(workspace.prepare({}), kMaxPlans + 2);
}

TEST_F(Local, FencesAreReachedInOrderAndTheNewestKeepTheirTimes) {
  workspace.fill(input, 0);
  const FenceId first = workspace.fence();
  workspace.fill(input, 1);
  workspace.fill(input, 2);
  const FenceId second = workspace.fence();
  EXPECT_FALSE(workspace.poll(first));
  workspace.wait(first);
  EXPECT_TRUE(workspace.poll(first));
  EXPECT_FALSE(workspace.poll(second));
  EXPECT_EQ(workspace.seconds_between(first, second), 2);
  EXPECT_TRUE(refuses([&] { workspace.wait(second + 1); }, "no fence 3"));
  for (size_t i = 0; i < kTimedFences; ++i) workspace.fence();
  workspace.wait(first);
  EXPECT_TRUE(refuses([&] { workspace.seconds_between(first, second); }, "only the newest"));
}

}  // namespace
}  // namespace outboard::check
