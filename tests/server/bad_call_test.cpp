// Well-formed requests that are wrong: each gets its error, and the same client can go on.
#include "check/random.h"
#include "graph/builder.h"
#include "server/loopback.h"

namespace outboard {
namespace {

class BadCall : public Loopback {
 protected:
  void TearDown() override {
    EXPECT_TRUE(works(workspace));
    EXPECT_TRUE(next_client_works());
  }

  testing::AssertionResult wait_fails(std::string_view phrase,
                                      ErrorCode code = ErrorCode::invalid_argument) {
    return fails_with(code, {server->address(), phrase}, [&] { workspace.finish(); });
  }

  RemoteWorkspace workspace{address()};
  BufferId buffer = workspace.allocate(1024);
};

TEST_F(BadCall, AnUnknownOperation) {
  Graph graph = doubling_graph(buffer);
  graph.nodes[0].op = static_cast<Op>(999);
  workspace.run(workspace.prepare(graph));
  EXPECT_TRUE(wait_fails("999"));
}

TEST_F(BadCall, AViewOutsideItsBuffer) {
  Graph graph = doubling_graph(buffer);
  graph.values[0].offset = 1012;
  workspace.run(workspace.prepare(graph));
  EXPECT_TRUE(wait_fails("outside its buffer of 1024 bytes"));
}

TEST_F(BadCall, ARowIdPastTheEnd) {
  const std::array<int32_t, 1> ids = {4};
  workspace.write({buffer, 256, 4}, std::as_bytes(std::span(ids)));
  GraphBuilder builder;
  builder.apply_into(builder.view(buffer, 512, Layout::dense(Type::f32, {4, 1, 1, 1})),
                     Op::get_rows,
                     {builder.view(buffer, 0, Layout::dense(Type::f32, {4, 4, 1, 1})),
                      builder.view(buffer, 256, Layout::dense(Type::i32, {1, 1, 1, 1}))});
  workspace.run(workspace.prepare(builder.finish()));
  EXPECT_TRUE(wait_fails("row id"));
}

TEST_F(BadCall, AGraphRunAfterItsBufferIsFreed) {
  const PlanId plan = workspace.prepare(doubling_graph(buffer));
  workspace.free(buffer);
  workspace.run(plan);
  EXPECT_TRUE(wait_fails("was freed"));
}

TEST_F(BadCall, AnAllocationLargerThanTheDevice) {
  for (const uint64_t bytes : {kPoolBytes + 1, UINT64_MAX}) {
    EXPECT_TRUE(fails_with(ErrorCode::out_of_memory, {server->address(), "256.0 MiB"},
                           [&] { workspace.allocate(bytes); }));
  }
}

TEST_F(BadCall, AGraphWithTooManyNodes) {
  Graph graph;
  graph.nodes.resize(kMaxNodes + 1);
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, {"at most"}, [&] { workspace.prepare(graph); }));
}

TEST_F(BadCall, AFenceThatWasNeverSet) {
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"no fence 5"}, [&] { workspace.wait(5); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"no fence 5"},
                         [&] { workspace.seconds_between(workspace.fence(), 5); }));
}

TEST_F(BadCall, TheBytesOfARefusedWriteArePassedOver) {
  for (const Bytes& bytes : {check::Random(1).bytes(3 << 20), Bytes(3 << 20)}) {
    workspace.write({buffer, 0, bytes.size()}, bytes);
    EXPECT_TRUE(wait_fails("outside buffer"));
  }
}

TEST_F(BadCall, ARefusedReadLeavesItsNeighboursRight) {
  workspace.fill({buffer, 0, 1024}, 7);
  std::array<Bytes, 3> reads = {Bytes(8), Bytes(8), Bytes(8)};
  workspace.read({buffer, 0, 8}, reads[0]);
  workspace.read({buffer, 1020, 8}, reads[1]);
  workspace.read({buffer, 8, 8}, reads[2]);
  EXPECT_TRUE(wait_fails("outside buffer"));
  EXPECT_EQ(reads, (std::array{Bytes(8, std::byte{7}), Bytes(8), Bytes(8, std::byte{7})}));
}

TEST_F(BadCall, TransfersThatFailPartWayStayFramed) {
  const Bytes bytes = check::Random(1).bytes(2 << 20);
  const Region region{workspace.allocate(bytes.size()), 0, bytes.size()};
  controls.failing_piece = 2;
  workspace.write(region, bytes);
  EXPECT_TRUE(wait_fails("a transfer failed", ErrorCode::out_of_memory));

  workspace.write(region, bytes);
  workspace.finish();
  controls.failing_piece = 2;
  Bytes cut_short(bytes.size());
  Bytes whole(bytes.size());
  workspace.read(region, cut_short);
  workspace.read(region, whole);
  EXPECT_TRUE(wait_fails("a transfer failed", ErrorCode::out_of_memory));
  EXPECT_TRUE(whole == bytes);
}

TEST_F(BadCall, TheFirstErrorWinsAndWaitsForAWait) {
  workspace.run(77);
  workspace.free(88);
  EXPECT_NO_THROW(workspace.allocate(16));
  EXPECT_TRUE(wait_fails("no plan 77"));
}

TEST_F(BadCall, AFloodOfErrorsDoesNotJamTheLink) {
  for (int i = 0; i < 120'000; ++i) workspace.fill({99, 0, 1}, 0);
  EXPECT_TRUE(wait_fails("no buffer 99"));
}

}  // namespace
}  // namespace outboard
