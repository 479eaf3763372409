// How long sessions last, and how a server stops.
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <future>
#include <thread>

#include "client/control.h"
#include "server/loopback.h"

namespace outboard {
namespace {

using namespace std::chrono_literals;

// Registered before any link's exit handler, so that it runs after. A leak check in a child would
// miss the parent's other threads.
bool is_forked = false;
[[maybe_unused]] const int kChildsEnd = std::atexit([] {
  if (is_forked) std::_Exit(0);
});

/// A client that can be made absent.
struct Traveller {
  explicit Traveller(const wire::Address& server, const std::string& name = "traveller")
      : network(server), workspace(network.route(), {}, {.client_name = name}) {}

  /// Its next call, to which this leads, finds no network.
  std::future<void> vanish() {
    network.is_down = true;
    network.cut();
    return std::async(std::launch::async, [this] { workspace.finish(); });
  }

  SimulatedNetwork network;
  RemoteWorkspace workspace;
};

class Sessions : public Loopback {
 protected:
  std::vector<std::string> names(bool present) const {
    std::vector<std::string> found;
    for (const ClientStatus& client : server->status().clients) {
      if (client.present == present) found.push_back(client.name);
    }
    return found;
  }
  bool absent_are(const std::vector<std::string>& expected) const {
    return eventually([&] { return names(false) == expected; });
  }
};

TEST_F(Sessions, AnAbsentOneEndsInTimeAndItsClientIsToldWhy) {
  start({.keep_absent = kShortDeadline, .heartbeat_interval = 20ms});
  Traveller traveller(address());
  traveller.workspace.allocate(1024);
  std::future<void> call = traveller.vanish();
  EXPECT_TRUE(is_empty());
  traveller.network.is_down = false;
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {server->address(), "absent for over 0.3 s"},
                         [&] { call.get(); }));
}

TEST_F(Sessions, ANewcomerDisplacesThoseThatNeverRanAndThenTheLongestAbsent) {
  start({.max_absent = 1});
  std::deque<Traveller> travellers;
  for (const char* name : {"old", "recent", "loading"}) travellers.emplace_back(address(), name);
  EXPECT_TRUE(works(travellers[0].workspace) && works(travellers[1].workspace));
  std::vector<std::future<void>> calls;
  for (Traveller& traveller : travellers) {
    calls.push_back(traveller.vanish());
    ASSERT_TRUE(eventually([&] { return names(false).size() == calls.size(); }));
  }
  EXPECT_TRUE(next_client_works());
  EXPECT_TRUE(absent_are({"recent"}));
  for (Traveller& traveller : travellers) traveller.network.is_down = false;
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {"keeps at most 1"}, [&] { calls[0].get(); }));
  EXPECT_NO_THROW(calls[1].get());
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {"keeps at most 1"}, [&] { calls[2].get(); }));
}

TEST_F(Sessions, AnAbsentOneGivesWayAndComesBackWhole) {
  Traveller traveller(address());
  const Region kept{traveller.workspace.allocate(kPoolBytes / 16), 0, 4096};
  traveller.workspace.fill(kept, 7);
  traveller.workspace.finish();
  std::future<void> call = traveller.vanish();
  ASSERT_TRUE(absent_are({"traveller"}));
  RemoteWorkspace(address()).allocate(kPoolBytes);
  EXPECT_FALSE(server->status().clients.at(0).on_device);
  traveller.network.is_down = false;
  call.get();
  EXPECT_EQ(read_back(traveller.workspace, kept), Bytes(4096, std::byte{7}));
}

TEST_F(Sessions, StatusDescribesEachClient) {
  Traveller traveller(address(), "a\n\xc3\xa9" + std::string(5000, 'x'));
  traveller.workspace.allocate(4096);
  traveller.network.cut();
  EXPECT_TRUE(works(traveller.workspace));
  const ClientStatus client = server->status().clients.at(0);
  EXPECT_EQ(client.name, "a???" + std::string(60, 'x'));
  EXPECT_EQ(client.account, "local");
  EXPECT_EQ(client.allocated_bytes, 4096U);
  EXPECT_EQ(client.graphs_run, 1U);
  EXPECT_EQ(client.resumptions, 1U);
  EXPECT_EQ(client.bytes_received, traveller.network.bytes_up);
  EXPECT_GT(client.graphs_per_second, 0);
  EXPECT_GT(client.round_trip_seconds, 0);
  EXPECT_NE(query_status(address()).find("a???x"), std::string::npos);
}

TEST_F(Sessions, AProcessThatExitsSaysGoodbyeButNotForItsParent) {
  RemoteWorkspace parents(address(), {}, {.client_name = "parent"});
  const wire::Address server_address = address();
  const pid_t child = fork();
  if (child == 0) {
    is_forked = true;
    RemoteWorkspace childs(server_address, {}, {.client_name = "child"});
    childs.allocate(16);
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(eventually([&] { return names(true).size() == 1 && names(false).empty(); }));
  EXPECT_TRUE(works(parents));
}

TEST_F(Sessions, IdleConnectionsLockNobodyOut) {
  start({.max_greetings = 4, .greeting_timeout = kPatience});
  std::deque<RawPeer> idle;
  for (int i = 0; i < 12; ++i) idle.emplace_back(address());
  EXPECT_TRUE(next_client_works());
  for (int i = 0; i < 9; ++i) EXPECT_EQ(idle[i].last_words(), "");
  idle.back().greet();
}

TEST_F(Sessions, ALateGreetingDoesNotDisplaceANewerConnection) {
  RawPeer current(address());
  current.greet({.session = {1}, .attempt = 2});
  RawPeer late(address());
  late.open_with(wire::Hello{.purpose = wire::Purpose::resume, .session = {1}, .attempt = 1});
  late.last_words();
  current.send(wire::Allocate{64});
  EXPECT_EQ(std::get<wire::Allocated>(current.receive()).buffer, 1U);
}

TEST_F(Sessions, ClientsWaitOutAReleaseAndSayWhyOnce) {
  start({.heartbeat_interval = 20ms});
  SimulatedNetwork network(address());
  RemoteWorkspace workspace(network.route(), {}, {.silence_timeout = 500ms});
  const Bytes noise = check::Random(1).bytes(1 << 20);
  const Region region{workspace.allocate(noise.size()), 0, noise.size()};
  request_release(address(), {});
  testing::internal::CaptureStderr();
  auto stuck = std::async(std::launch::async, [&] {
    for (int i = 0; i < 64; ++i) workspace.write(region, noise);
    return read_back(workspace, region);
  });
  EXPECT_EQ(stuck.wait_for(1s), std::future_status::timeout);
  network.cut(Fate::Break::half_dead);
  EXPECT_TRUE(eventually([&] { return server->status().clients.at(0).resumptions == 1; }));
  EXPECT_EQ(stuck.wait_for(1s), std::future_status::timeout);
  request_acquire(address(), "");
  EXPECT_TRUE(stuck.get() == noise);
  const std::string log = testing::internal::GetCapturedStderr();
  for (const char* phrase : {"waiting for the server at", "taken up the work", "lost the conn"}) {
    EXPECT_NE(log.find(phrase), std::string::npos) << log;
    EXPECT_EQ(log.find(phrase), log.rfind(phrase)) << log;
  }
}

TEST_F(Sessions, AGoodbyeIsHeardWhileTheDeviceIsReleased) {
  {
    RemoteWorkspace workspace(address());
    const PlanId plan = workspace.prepare(doubling_graph(workspace.allocate(16)));
    request_release(address(), {});
    workspace.run(plan);
    workspace.fence();
  }
  EXPECT_TRUE(is_empty());
}

TEST_F(Sessions, ALongReleaseIsNoFailure) {
  start({.heartbeat_interval = 20ms});
  RemoteWorkspace workspace(address());
  const PlanId plan = workspace.prepare(doubling_graph(workspace.allocate(16)));
  controls.hold_runs = true;
  workspace.run(plan);
  workspace.fence();
  ASSERT_TRUE(eventually([&] { return controls.runs == 1; }));
  auto release = std::async(std::launch::async,
                            [&] { request_release(address(), {}, {.silence_timeout = 500ms}); });
  EXPECT_EQ(release.wait_for(1200ms), std::future_status::timeout);
  controls.hold_runs = false;
  release.get();
  EXPECT_EQ(server->status().engine.state, DeviceState::released);
}

TEST_F(Sessions, StoppingFinishesTheStepUnderWayAndSaysWhy) {
  RemoteWorkspace workspace(address());
  std::array<float, 4> values = {1, 2, 3, 4};
  const Region region{workspace.allocate(16), 0, 16};
  controls.hold_runs = true;
  workspace.write(region, std::as_bytes(std::span(values)));
  workspace.run(workspace.prepare(doubling_graph(region.buffer)));
  workspace.read(region, std::as_writable_bytes(std::span(values)));
  const FenceId fence = workspace.fence();
  ASSERT_TRUE(eventually([&] { return controls.runs == 1; }));
  auto stopped = std::async(std::launch::async, [&] { server->stop(); });
  EXPECT_EQ(stopped.wait_for(kShortDeadline), std::future_status::timeout);
  controls.hold_runs = false;
  workspace.wait(fence);
  EXPECT_EQ(values, (std::array<float, 4>{2, 4, 6, 8}));
  stopped.get();
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {server->address(), "told to stop"},
                         [&] { workspace.finish(); }));
}

TEST_F(Sessions, StoppingWaitsForNoReleasedDeviceAndNoClient) {
  start({.drain_timeout = kShortDeadline});
  RawPeer deaf(address());
  deaf.greet();
  deaf.send(wire::Allocate{wire::kMaxReadBytes});
  deaf.receive();
  for (int i = 0; i < 6; ++i) deaf.send(wire::Read{{1, 0, wire::kMaxReadBytes}});
  RemoteWorkspace waiting(address());
  const PlanId plan = waiting.prepare(doubling_graph(waiting.allocate(16)));
  request_release(address(), {});
  waiting.run(plan);
  const FenceId fence = waiting.fence();
  server->stop();
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {"told to stop"}, [&] { waiting.wait(fence); }));
}

TEST_F(Sessions, AfterAFaultEveryClientGetsItsMessage) {
  RemoteWorkspace idle(address());
  RemoteWorkspace busy(address());
  const Region region{busy.allocate(16), 0, 16};
  controls.is_broken = true;
  controls.fault = ErrorCode::device_failure;
  controls.failing_piece = 0;
  busy.write(region, Bytes(16));
  const auto is_told = [](const std::function<void()>& call) {
    return fails_with(ErrorCode::device_failure, {"a transfer failed"}, call);
  };
  EXPECT_TRUE(is_told([&] { busy.finish(); }));
  EXPECT_TRUE(is_told([&] { const RemoteWorkspace newcomer(address()); }));
  server->stop();
  EXPECT_TRUE(is_told([&] { idle.finish(); }));
}

}  // namespace
}  // namespace outboard
