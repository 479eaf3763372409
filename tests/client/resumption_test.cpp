// Whatever the network does, a client gets the bits of an unbroken run, and nothing runs twice.
#include <cstdlib>
#include <cstring>
#include <future>
#include <thread>

#include "runtime/local_workspace.h"
#include "server/loopback.h"

namespace outboard {
namespace {

using namespace std::chrono_literals;
using Break = Fate::Break;
using Results = std::deque<Bytes>;

// Thousands of cuts would each be logged.
[[maybe_unused]] const int kQuiet = setenv("OUTBOARD_LOG", "error", /*overwrite=*/0);

/// Has each kind of reply, and a read whose memory changes before it is acknowledged.
Results short_conversation(Workspace& workspace) {
  Results results = {Bytes(16), Bytes(80)};
  const std::array<float, 4> values = {1, 2, 3, 4};
  const BufferId buffer = workspace.allocate(80);
  workspace.write({buffer, 0, 16}, std::as_bytes(std::span(values)));
  workspace.write({buffer, 16, 64}, Bytes(64, std::byte{5}));
  const PlanId plan = workspace.prepare(doubling_graph(buffer));
  workspace.run(plan);
  workspace.read({buffer, 0, 16}, results[0]);
  workspace.run(plan + 1);
  workspace.run(plan);
  workspace.read({buffer, 0, 80}, results[1]);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"no plan 2"}, [&] { workspace.finish(); }));
  EXPECT_EQ(workspace.allocate(16), buffer + 1);
  workspace.finish();
  return results;
}

Results long_conversation(Workspace& workspace, uint64_t seed, LogitPrecision precision) {
  constexpr int64_t kBytes = 3 << 20;
  constexpr uint32_t kRow = 40'000;
  static const Bytes kNoise = check::Random(0).bytes(kBytes);
  check::Random random(seed);
  Results results;
  const BufferId buffer = workspace.allocate(kBytes);
  const PlanId plan = workspace.prepare(doubling_graph(buffer));
  for (int step = 0; step < 80; ++step) {
    const uint64_t offset = random.one_in(2) ? 0 : 256 * random.below(1000);
    const uint64_t bytes = 1 + random.below(random.one_in(2) ? 2000 : kBytes - 256'000);
    const Region region{buffer, offset, bytes};
    // The caller's memory is its own again when a write returns.
    Bytes data(bytes);
    std::memcpy(data.data(), &kNoise[random.below(1000)], random.one_in(4) ? bytes / 2 : bytes);
    switch (random.below(8)) {
      case 0: workspace.write(region, data); break;
      case 1: workspace.write_weight(region, data); break;
      case 2: workspace.fill(region, static_cast<uint8_t>(step)); break;
      case 3: workspace.run(plan); break;
      case 4: workspace.finish(); break;
      case 5:
        workspace.read_logits({buffer, 0, 12 * kRow}, results.emplace_back(12 * kRow), kRow,
                              precision);
        break;
      default: workspace.read(region, results.emplace_back(bytes));
    }
    std::memset(data.data(), 0xee, bytes);
  }
  workspace.read({buffer, 0, kBytes}, results.emplace_back(kBytes));
  workspace.finish();
  return results;
}

class Resumption : public Loopback {
 protected:
  /// Plays the short conversation, with these fates for its first connections.
  testing::AssertionResult survives(const std::vector<Fate>& fates) {
    SimulatedNetwork network(address());
    network.fate = [&](int number) { return number < std::ssize(fates) ? fates[number] : Fate{}; };
    controls.runs = 0;
    RemoteWorkspace workspace(network.route(), {}, {.client_name = "c"});
    const bool is_same = short_conversation(workspace) == expected;
    up = network.bytes_up;
    down = network.bytes_down;
    return testing::AssertionResult(is_same && controls.runs == 2) << controls.runs << " runs";
  }

  /// The last connection is cut after each number of bytes up to these.
  void cut_at_every_byte(std::vector<Fate> fates, uint64_t most_up, uint64_t most_down) {
    Fate& last = fates.emplace_back();
    for (uint64_t byte = 0; byte <= most_up + most_down; ++byte) {
      last = {.kind = byte % 2 == 0 ? Break::closed : Break::half_dead};
      (byte <= most_up ? last.bytes_up : last.bytes_down) =
          byte <= most_up ? byte : byte - most_up - 1;
      ASSERT_TRUE(survives(fates)) << "up " << last.bytes_up << ", down " << last.bytes_down;
    }
  }

  void cut_at_random(uint64_t seed, const std::optional<std::string>& secret) {
    const LogitPrecision precision = seed % 2 == 0 ? LogitPrecision{} : kHalves;
    RemoteWorkspace unbroken(address(), {}, {.secret = secret});
    const Results wanted = long_conversation(unbroken, seed, precision);
    const int runs = controls.runs.exchange(0);

    check::Random random(seed);
    SimulatedNetwork network(address(), seed);
    network.is_rough = true;
    network.secret = secret;
    network.fate = [&](int number) {
      // Some let whole frames through, and some not even a greeting.
      const int64_t bytes = number % 3 == 2 ? random.between(1'200'000, 4'000'000)
                                            : random.below(random.one_in(2) ? 1500 : 1'000'000);
      Fate fate{.kind = random.one_in(2) ? Break::closed : Break::half_dead};
      (random.one_in(2) ? fate.bytes_up : fate.bytes_down) = bytes;
      return fate;
    };
    RemoteWorkspace workspace(network.route(), {}, {});
    EXPECT_TRUE(long_conversation(workspace, seed, precision) == wanted) << "seed " << seed;
    EXPECT_EQ(controls.runs.exchange(0), runs) << "seed " << seed;
    EXPECT_GT(network.connections, 3) << "seed " << seed;
  }

  static constexpr LogitPrecision kHalves{LogitPrecision::Kind::f16};
  const Results expected = [] {
    Results results = {Bytes(16), Bytes(80, std::byte{5})};
    std::memcpy(results[0].data(), std::array<float, 4>{2, 4, 6, 8}.data(), 16);
    std::memcpy(results[1].data(), std::array<float, 4>{4, 8, 12, 16}.data(), 16);
    return results;
  }();
  uint64_t up = 0;
  uint64_t down = 0;
};

using SlowResumption = Resumption;

TEST_F(SlowResumption, AfterACutAtEveryByte) {
  ASSERT_TRUE(survives({}));
  cut_at_every_byte({}, up, down);
  EXPECT_TRUE(is_empty());
}

TEST_F(SlowResumption, AfterACutAtEveryByteOfAResumption) {
  ASSERT_TRUE(survives({}));
  // This leaves both sides with frames to send again.
  const Fate first{.bytes_down = down - 400};
  const uint64_t unbroken_up = up;
  ASSERT_TRUE(survives({first}));
  cut_at_every_byte({first}, up - unbroken_up, down - first.bytes_down);
}

TEST_F(Resumption, AfterCutsAtRandom) {
  for (uint64_t seed = 0; seed < 8; ++seed) cut_at_random(seed, {});
}

TEST_F(Resumption, AfterCutsAtRandomUnderTls) {
  const wire::Token token = wire::admin_token(wire::make_secret());
  start({.tokens = std::make_shared<wire::TokenList>(std::vector{token})});
  for (uint64_t seed = 8; seed < 12; ++seed) cut_at_random(seed, token.secret);
}

TEST_F(Resumption, AnUnbrokenRunEqualsALocalOne) {
  LocalWorkspace local(engine);
  RemoteWorkspace remote(address());
  EXPECT_TRUE(long_conversation(remote, 1, {}) == long_conversation(local, 1, {}));
}

TEST_F(Resumption, AfterALinkThatGoesSilentAndStaysDown) {
  SimulatedNetwork network(address());
  RemoteWorkspace workspace(network.route(), {}, {.silence_timeout = kShortDeadline});
  network.is_down = true;
  network.cut(Break::silent);
  const std::jthread repair([&] {
    std::this_thread::sleep_for(3 * kShortDeadline);
    network.is_down = false;
  });
  EXPECT_TRUE(short_conversation(workspace) == expected);
}

TEST_F(Resumption, WhileTheServerIsInALongRun) {
  start({.heartbeat_interval = 20ms});
  SimulatedNetwork network(address());
  RemoteWorkspace workspace(network.route(), {}, {.silence_timeout = 500ms});
  controls.hold_runs = true;
  auto results = std::async(std::launch::async, [&] { return short_conversation(workspace); });
  EXPECT_TRUE(eventually([&] { return controls.runs == 1; }));
  network.cut(Break::half_dead);
  EXPECT_TRUE(eventually([&] { return server->status().clients.at(0).resumptions == 1; }));
  EXPECT_EQ(results.wait_for(1200ms), std::future_status::timeout);
  controls.hold_runs = false;
  EXPECT_TRUE(results.get() == expected);
  EXPECT_EQ(network.connections, 2);
}

TEST_F(Resumption, AfterTheServerHasGivenUpOnAClientThatReadNothing) {
  start({.stall_timeout = kShortDeadline});
  RemoteWorkspace workspace(address());
  const Region region{workspace.allocate(wire::kWindowBytes), 0, wire::kWindowBytes};
  Bytes bytes(region.bytes);
  workspace.fill(region, 3);
  workspace.read(region, bytes);
  workspace.fill(region, 4);
  workspace.free(region.buffer);
  EXPECT_TRUE(eventually([&] { return !server->status().clients.at(0).present; }));
  workspace.finish();
  EXPECT_TRUE(bytes == Bytes(region.bytes, std::byte{3}));
}

TEST_F(Resumption, CostsAnAcknowledgedReadNothing) {
  RemoteWorkspace workspace(address());
  const Region region{workspace.allocate(200'000), 0, 200'000};
  for (uint8_t step = 1; step <= 5; ++step) {
    workspace.fill(region, step);
    EXPECT_TRUE(read_back(workspace, region) == Bytes(region.bytes, std::byte{step}));
  }
  EXPECT_EQ(controls.downloads, 5);
}

TEST_F(Resumption, EndsWhenTheServerStaysUnreachable) {
  SimulatedNetwork network(address());
  RemoteWorkspace workspace(network.route(), {}, {.reconnect_window = kShortDeadline});
  network.is_down = true;
  network.cut();
  EXPECT_TRUE(fails_with(ErrorCode::link_failure,
                         {server->address(), "within 0.3 s", "the network is down"},
                         [&] { workspace.finish(); }));
}

TEST_F(Resumption, EndsWhenOnlyGreetingsGetThrough) {
  SimulatedNetwork network(address());
  network.fate = [](int) { return Fate{.bytes_up = 1400}; };
  RemoteWorkspace workspace(network.route(), {}, {});
  const Region region{workspace.allocate(2000), 0, 2000};
  workspace.write(region, check::Random(1).bytes(region.bytes));
  EXPECT_TRUE(
      fails_with(ErrorCode::link_failure, {"carried nothing"}, [&] { workspace.finish(); }));
}

TEST_F(Resumption, EndsAtOnceWhenTheServerHasRestarted) {
  SimulatedNetwork network(address());
  RemoteWorkspace workspace(network.route(), {}, {.reconnect_window = 1h});
  network.cut();  // Or it would hear that the server stops.
  start({.listen = server->address()});
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {server->address(), "restarted"},
                         [&] { workspace.finish(); }));
}

class WeightsByName : public Loopback {
 protected:
  static constexpr uint64_t kBytes = 1'200'128;

  /// Loads and checks these weights, and returns how many bytes went to the server.
  uint64_t load(const std::vector<Bytes>& weights, const Fate& first = {}) {
    SimulatedNetwork network(address());
    network.fate = [&](int number) { return number == 0 ? first : Fate{}; };
    RemoteWorkspace workspace(network.route(), {}, {});
    const BufferId buffer = workspace.allocate(kBytes * weights.size());
    for (size_t i = 0; i < weights.size(); ++i) {
      workspace.write_weight({buffer, i * kBytes, weights[i].size()}, weights[i]);
    }
    for (size_t i = 0; i < weights.size(); ++i) {
      EXPECT_TRUE(read_back(workspace, {buffer, i * kBytes, weights[i].size()}) == weights[i]) << i;
    }
    return network.bytes_up;
  }

  check::Random random{1};
  std::vector<Bytes> model = {random.bytes(kBytes), random.bytes(kBytes), random.bytes(100),
                              random.bytes(5000)};
};

TEST_F(WeightsByName, OnlyThoseThatTheServerLacksAreSent) {
  EXPECT_GT(load(model), 2 * kBytes);
  EXPECT_LT(load(model), 2000U);
  model[1].back() ^= std::byte{1};
  EXPECT_NEAR(static_cast<double>(load(model)), kBytes, 2000);
}

TEST_F(WeightsByName, AnUploadThatWasCutHasTheSameName) {
  load(model, {.bytes_up = kBytes + 500'000});
  EXPECT_LT(load(model, {.bytes_up = 400}), 3000U);
}

}  // namespace
}  // namespace outboard
