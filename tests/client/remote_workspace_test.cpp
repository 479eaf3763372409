#include <algorithm>
#include <thread>

#include "check/cases/cases.h"
#include "check/checker.h"
#include "runtime/local_workspace.h"
#include "server/loopback.h"

namespace outboard {
namespace {

class Remote : public Loopback {
 protected:
  void write_at(uint64_t offset, const Bytes& bytes) {
    workspace.write({buffer, offset, bytes.size()}, bytes);
  }

  /// Causal, in f32.
  static Bytes mask(size_t cells, size_t tokens) {
    std::vector<uint32_t> words(cells * tokens, 0xff800000);
    for (size_t token = 0; token < tokens; ++token) {
      std::fill_n(&words[token * cells], cells - tokens + token - 100, 0);
    }
    const std::span bytes = std::as_bytes(std::span(words));
    return {bytes.begin(), bytes.end()};
  }

  check::Random random{1};
  SimulatedNetwork network{address()};
  RemoteWorkspace workspace{network.route(), {}, {}};
  BufferId buffer = workspace.allocate(64 << 20);
  PlanId plan = workspace.prepare(doubling_graph(buffer));
};

TEST_F(Remote, MemoryStatisticsCrossTheWire) {
  const uint64_t before = workspace.memory().used_bytes;
  workspace.free(workspace.allocate(1 << 20));
  const MemoryReport report = workspace.memory();
  EXPECT_GE(before, 64 << 20);
  EXPECT_EQ(report.used_bytes, before);
  EXPECT_EQ(report.peak_bytes, before + (1 << 20));
  EXPECT_GE(report.pooled_bytes, 64 << 20);
}

TEST_F(Remote, KernelCasesGiveTheSameBytesAsLocally) {
  LocalWorkspace local(engine);
  const check::Cases cases = check::all_cases();
  ASSERT_FALSE(cases.empty());
  for (size_t index = 0; index < cases.size(); index += 13) {
    const check::Trial trial = cases[index].trial();
    check::LoadedTrial there(workspace, trial);
    EXPECT_TRUE(there.run() == check::LoadedTrial(local, trial).run())
        << cases[index].group << ' ' << cases[index].name;
    EXPECT_TRUE(there.weights_are_intact());
  }
}

TEST_F(Remote, TransfersOfAwkwardSizesComeBackTheSame) {
  for (const size_t edge : {1U, 1U << 16, 1U << 18, 1U << 20, 3U << 20}) {
    for (const size_t size : {edge - 1, edge, edge + 1}) {
      // Part noise and part runs, so that the coding changes within a write.
      Bytes bytes = random.bytes(size);
      std::fill_n(bytes.begin(), random.below(3) * size / 2, std::byte{9});
      write_at(3, bytes);
      EXPECT_TRUE(read_back(workspace, {buffer, 3, size}) == bytes) << size;
    }
  }
}

TEST_F(Remote, FillsCopiesAndWeightsTakeEffectInOrder) {
  workspace.write_weight({buffer, 1024, 4}, Bytes(4, std::byte{1}));
  workspace.fill({buffer, 1028, 4}, 2);
  workspace.mark_weight({buffer, 1028, 4});
  workspace.copy({buffer, 2048, 3}, {buffer, 1026, 3});
  EXPECT_EQ(read_back(workspace, {buffer, 2048, 4}),
            (Bytes{std::byte{1}, std::byte{1}, std::byte{2}, std::byte{0}}));
  workspace.drop(plan);
  workspace.run(plan);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"no plan"}, [&] { workspace.finish(); }));
}

TEST_F(Remote, ATokenAtDepth8192IsOneSmallWrite) {
  workspace.finish();
  network.writes = 0;
  network.bytes_up = 0;
  write_at(0, random.bytes(4096 * sizeof(float)));
  for (int input = 0; input < 4; ++input) write_at(20'000 + 8 * input, random.bytes(8));
  write_at(1 << 20, mask(8448, 1));
  workspace.run(plan);
  read_back(workspace, {buffer, 2 << 20, 513'024});
  EXPECT_EQ(network.writes, 1);
  EXPECT_LT(network.bytes_up, 18'000U);
}

TEST_F(Remote, ABatchsMaskShrinksAThousandfold) {
  const Bytes bytes = mask(8192, 512);
  network.writes = 0;
  network.bytes_up = 0;
  write_at(0, bytes);
  EXPECT_TRUE(read_back(workspace, {buffer, 0, bytes.size()}) == bytes);
  EXPECT_LT(network.bytes_up, bytes.size() / 1000);
}

TEST_F(Remote, RunsStartThoughNobodyWaits) {
  const auto started = [&](int runs) { return eventually([&] { return controls.runs == runs; }); };
  write_at(0, mask(1024, 512));
  workspace.run(plan);
  EXPECT_TRUE(started(1)) << "a batch with large inputs";
  workspace.finish();
  workspace.run(plan);
  workspace.fence();
  EXPECT_TRUE(started(2)) << "a run with a fence";
  workspace.run(plan);
  workspace.run(plan);
  EXPECT_TRUE(started(4)) << "successive runs";
}

TEST_F(Remote, ALargeWriteBehindLargeReadsDoesNotDeadlock) {
  constexpr size_t kBytes = 48 << 20;  // More than the sockets hold, and than the window.
  workspace.fill({buffer, 0, kBytes}, 5);
  Bytes before(kBytes);
  workspace.read({buffer, 0, kBytes}, before);
  const Bytes noise = random.bytes(kBytes);
  write_at(0, noise);
  EXPECT_TRUE(read_back(workspace, {buffer, 0, kBytes}) == noise);
  EXPECT_TRUE(before == Bytes(kBytes, std::byte{5}));
}

TEST_F(Remote, FencesAreTimedOnTheServer) {
  const FenceId first = workspace.fence();
  workspace.wait(first);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_GE(workspace.seconds_between(first, workspace.fence()), 0.02);
}

TEST_F(Remote, AReadThatIsNeverAwaitedIsNeverStored) {
  Bytes bytes(16, std::byte{1});
  {
    RemoteWorkspace leaving(address());
    leaving.read({leaving.allocate(16), 0, 16}, bytes);
  }
  EXPECT_EQ(bytes, Bytes(16, std::byte{1}));
}

}  // namespace
}  // namespace outboard
