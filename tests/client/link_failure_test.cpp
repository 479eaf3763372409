// A client never hangs on a server that is gone, and never gives up on one that is only busy.
#include <thread>

#include "check/random.h"
#include "server/loopback.h"

namespace outboard {
namespace {

using namespace std::chrono_literals;

/// Accepts one connection, plays `script`, and then stays open and does nothing.
class ScriptedServer {
 public:
  explicit ScriptedServer(const std::function<void(RawPeer&)>& script)
      : thread_([this, script] {
          peer_.emplace(listener_.accept(kPatience).stream);
          script(*peer_);
        }) {}

  const wire::Address& address() const { return listener_.address(); }

 private:
  wire::TcpListener listener_{{"127.0.0.1", 0}};
  std::optional<RawPeer> peer_;
  std::jthread thread_;
};

void welcome(RawPeer& peer) {
  peer.receive();
  peer.open_with(wire::Welcome{});
}

TEST(ScriptedServer, OneThatNeverGreetsTimesOut) {
  const ScriptedServer server([](RawPeer&) {});
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {server.address().text(), "0.3 s"}, [&] {
    const RemoteWorkspace workspace(server.address(), {}, {.connect_timeout = kShortDeadline});
  }));
}

TEST(ScriptedServer, AnotherKindOfServerIsNamedAsSuch) {
  const ScriptedServer server(
      [](RawPeer& peer) { peer.send_bytes(std::as_bytes(std::span("HTTP/1.1 400 Bad"))); });
  EXPECT_TRUE(fails_with(ErrorCode::protocol, {server.address().text(), "does not speak"},
                         [&] { const RemoteWorkspace workspace(server.address()); }));
}

TEST(ScriptedServer, AVersionMismatchNamesBothVersions) {
  const ScriptedServer server(
      [](RawPeer& peer) { peer.send_object(wire::Preamble{.version = 9}); });
  EXPECT_TRUE(fails_with(ErrorCode::protocol, {"version 9", "version 2"},
                         [&] { const RemoteWorkspace workspace(server.address()); }));
}

TEST(ScriptedServer, AFrozenOneFailsEveryWayOfWaiting) {
  const Bytes noise = check::Random(1).bytes(1 << 20);
  const std::vector<std::function<void(Workspace&)>> ways = {
      [](Workspace& workspace) { workspace.finish(); },
      [](Workspace& workspace) { workspace.allocate(16); },
      [](Workspace& workspace) {
        const FenceId fence = workspace.fence();
        eventually([&] { return workspace.poll(fence); });
      },
      [&](Workspace& workspace) {
        for (int i = 0; i < 200; ++i) workspace.write({1, 0, noise.size()}, noise);
      }};
  for (const auto& way : ways) {
    const ScriptedServer server(welcome);  // Its listener takes further connections, unanswered.
    RemoteWorkspace workspace(server.address(), {},
                              {.connect_timeout = kShortDeadline,
                               .silence_timeout = kShortDeadline,
                               .reconnect_window = 1ms});
    EXPECT_TRUE(fails_with(ErrorCode::link_failure,
                           {server.address().text(), "0.3 s", "did not come back"},
                           [&] { way(workspace); }));
  }
}

TEST(ScriptedServer, WrongRepliesNeverPassForAResult) {
  const std::vector<std::function<void(RawPeer&)>> replies = {
      [](RawPeer& peer) { peer.send(wire::Data{}, Bytes(17)); },
      [](RawPeer& peer) { peer.send(wire::Data{wire::Coding::runs}, Bytes(16)); },
      [](RawPeer& peer) { peer.send(wire::Data{wire::Coding::halves}, Bytes(8)); },
      [](RawPeer& peer) { peer.send(wire::Reached{1}); },
      [](RawPeer& peer) { peer.send(wire::Allocated{1}); }};
  for (const auto& reply : replies) {
    const ScriptedServer server([&](RawPeer& peer) {
      welcome(peer);
      peer.receive();
      reply(peer);
    });
    RemoteWorkspace workspace(server.address());
    EXPECT_TRUE(fails_with(ErrorCode::protocol, {server.address().text()},
                           [&] { read_back(workspace, {1, 0, 16}); }));
  }
}

class LinkFailure : public Loopback {};

TEST_F(LinkFailure, NoServer) {
  // The stopped server's clients keep its port from being given to anybody else.
  RawPeer holder(address());
  holder.greet();
  server->stop();
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {"cannot reach", server->address()},
                         [&] { const RemoteWorkspace workspace(address()); }));
}

// SIGPIPE would end this test's process.
TEST_F(LinkFailure, AServerThatStopsFailsEveryLaterCall) {
  RemoteWorkspace workspace(address());
  const Bytes noise = check::Random(1).bytes(1 << 20);
  const Region region{workspace.allocate(noise.size()), 0, noise.size()};
  server->stop();
  const auto lost = [&](const std::function<void()>& call) {
    return fails_with(ErrorCode::link_failure, {server->address()}, call);
  };
  EXPECT_TRUE(lost([&] {
    for (int i = 0; i < 200; ++i) workspace.write(region, noise);
  }));
  EXPECT_TRUE(lost([&] { workspace.run(1); }));
  EXPECT_TRUE(lost([&] { workspace.finish(); }));
}

TEST_F(LinkFailure, ALongComputationIsNoFailure) {
  constexpr auto kSilence = 500ms;
  start({.heartbeat_interval = 20ms});
  RemoteWorkspace workspace(address(), {}, {.silence_timeout = kSilence});
  const Bytes noise = check::Random(1).bytes(1 << 20);
  const Region region{workspace.allocate(noise.size()), 0, noise.size()};
  const PlanId plan = workspace.prepare(doubling_graph(region.buffer));
  const auto while_held = [&](std::atomic<bool>& held, int writes) {
    held = true;
    const std::jthread release([&] {
      std::this_thread::sleep_for(3 * kSilence);
      held = false;
    });
    workspace.run(plan);
    for (int i = 0; i < writes; ++i) workspace.write(region, noise);
    workspace.finish();
    EXPECT_FALSE(held);
  };
  while_held(controls.hold_runs, 0);
  while_held(controls.hold_runs, 64);  // The client is stuck sending.
  while_held(controls.hold_events, 0);
}

}  // namespace
}  // namespace outboard
