// Peers that do not follow the protocol: each is told why and closed, and the next client works.
#include <thread>

#include "check/random.h"
#include "server/loopback.h"

namespace outboard {
namespace {

class BadPeer : public Loopback {
 protected:
  void expect_dropped(RawPeer& peer, std::string_view phrase) {
    const std::string words = peer.last_words();
    EXPECT_NE(words.find(phrase), std::string::npos) << words;
    EXPECT_TRUE(is_empty());
    EXPECT_TRUE(next_client_works());
  }

  void expect_absent(RawPeer& peer) {
    peer.last_words();
    EXPECT_TRUE(eventually([&] { return !server->status().clients.at(0).present; }));
    EXPECT_TRUE(next_client_works());
  }

  /// Greets, and starts a write of `bytes` to a buffer of 64.
  static void start_write(RawPeer& peer, uint64_t bytes) {
    peer.greet();
    peer.send(wire::Allocate{64});
    peer.send(wire::Write{{1, 0, bytes}});
  }
};

TEST_F(BadPeer, AnHttpRequest) {
  RawPeer peer(address());
  peer.send_bytes(std::as_bytes(std::span("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")));
  expect_dropped(peer, "does not speak Outboard's protocol");
}

TEST_F(BadPeer, RandomBytes) {
  RawPeer peer(address());
  peer.send_bytes(check::Random(1).bytes(1 << 20));
  expect_dropped(peer, "does not speak Outboard's protocol");
}

TEST_F(BadPeer, RandomBytesInAFrame) {
  RawPeer peer(address());
  peer.greet();
  peer.send_object(wire::FrameHeader{200, 0, 1});
  peer.send_bytes(check::Random(2).bytes(200));
  expect_dropped(peer, "malformed");
}

TEST_F(BadPeer, AnotherVersion) {
  RawPeer peer(address());
  peer.send_object(wire::Preamble{.version = 77});
  expect_dropped(peer, "version 77, and this server version 2");
}

TEST_F(BadPeer, ARequestBeforeTheGreeting) {
  RawPeer peer(address());
  peer.send_object(wire::Preamble{});
  peer.send(wire::Allocate{64});
  expect_dropped(peer, "not a greeting");
}

TEST_F(BadPeer, Silence) {
  start({.greeting_timeout = kShortDeadline});
  RawPeer peer(address());
  EXPECT_EQ(peer.last_words(), "");  // A client that is resuming would take a Failure as final.
  EXPECT_TRUE(next_client_works());
}

TEST_F(BadPeer, AGreetingThatTrickles) {
  start({.greeting_timeout = kShortDeadline});
  RawPeer peer(address());
  peer.send_object(wire::Preamble{});
  peer.send_object(wire::FrameHeader{8, 0, 1});
  // With a deadline for each byte, all eight would arrive, and be called malformed.
  for (int i = 0; i < 8; ++i) {
    std::this_thread::sleep_for(kShortDeadline / 2);
    peer.send_object(std::byte{0xff});
  }
  EXPECT_EQ(peer.last_words(), "");
}

TEST_F(BadPeer, HalfAMessage) {
  start({.stall_timeout = kShortDeadline});
  RawPeer peer(address());
  peer.greet();
  peer.send_object(wire::FrameHeader{200, 0, 1});
  peer.send_bytes(Bytes(100));
  expect_absent(peer);
}

TEST_F(BadPeer, AWriteThatTricklesHoldsUpNoRelease) {
  start({.stall_timeout = kShortDeadline});
  RawPeer peer(address());
  start_write(peer, 64);
  wire::Encoder encoder;
  const std::span data = encoder.encode(wire::Data{});
  peer.send_object(wire::FrameHeader{static_cast<uint32_t>(data.size()), 64, 3});
  peer.send_bytes(data);
  int sent = 0;
  for (; sent < 63 && server->status().clients.at(0).present; ++sent) {
    std::this_thread::sleep_for(kShortDeadline / 2);
    peer.send_object(std::byte{1});
  }
  EXPECT_LT(sent, 63);
  engine->release();
}

TEST_F(BadPeer, AHugeLength) {
  for (const wire::FrameHeader header :
       {wire::FrameHeader{UINT32_MAX, 0, 2}, {16, UINT32_MAX, 2}}) {
    RawPeer peer(address());
    peer.greet();
    peer.send_object(header);
    expect_dropped(peer, "too long");
  }
}

TEST_F(BadPeer, ALongGreeting) {
  RawPeer peer(address());
  peer.send_object(wire::Preamble{});
  peer.send_object(wire::FrameHeader{1 << 20, 0, 1});
  expect_dropped(peer, "too long");
}

TEST_F(BadPeer, AFrameOutOfOrder) {
  RawPeer peer(address());
  peer.greet();
  wire::Encoder encoder;
  const std::span fence = encoder.encode(wire::Fence{});
  peer.send_object(wire::FrameHeader{static_cast<uint32_t>(fence.size()), 0, 9});
  peer.send_bytes(fence);
  expect_dropped(peer, "frame 9 came in the place of frame 1");
}

TEST_F(BadPeer, AnAcknowledgementOfWhatWasNeverSent) {
  RawPeer peer(address());
  peer.greet();
  wire::Encoder encoder;
  const std::span fence = encoder.encode(wire::Fence{});
  peer.send_object(wire::FrameHeader{static_cast<uint32_t>(fence.size()), 0, 1, 5});
  peer.send_bytes(fence);
  expect_dropped(peer, "acknowledged frame 5");
}

TEST_F(BadPeer, AReplyInPlaceOfARequest) {
  RawPeer peer(address());
  peer.greet();
  peer.send(wire::Reached{1});
  expect_dropped(peer, "not a request");
}

TEST_F(BadPeer, AWriteWithTooManyBytes) {
  RawPeer peer(address());
  start_write(peer, 64);
  peer.send(wire::Data{}, Bytes(65));
  expect_dropped(peer, "more bytes than its region");
}

TEST_F(BadPeer, AWriteWithTooFewBytes) {
  RawPeer peer(address());
  start_write(peer, uint64_t{1} << 60);
  peer.send(wire::Fence{});
  expect_dropped(peer, "a write lacks");
}

TEST_F(BadPeer, RunsThatDoNotAddUp) {
  const std::vector<std::vector<wire::ByteRun>> cases = {
      {{UINT32_MAX}}, {{0}}, {{60}, {5}}, {{64}, {1}}};
  for (const auto& runs : cases) {
    RawPeer peer(address());
    start_write(peer, 64);
    peer.send(wire::Data{wire::Coding::runs}, std::as_bytes(std::span(runs)));
    expect_dropped(peer, "do not add up");
  }
}

TEST_F(BadPeer, AnUnknownRequestIsRefusedAndTheConnectionGoesOn) {
  RawPeer peer(address());
  peer.greet();
  peer.send(wire::Unknown{200}, Bytes(100'000));
  peer.send(wire::Allocate{64});
  const auto failure = std::get<wire::Failure>(peer.receive());
  EXPECT_EQ(failure.code, ErrorCode::unsupported);
  EXPECT_EQ(failure.request, 1U);
  EXPECT_EQ(std::get<wire::Allocated>(peer.receive()).buffer, 1U);
}

TEST_F(BadPeer, AClientThatNeverReads) {
  start({.stall_timeout = kShortDeadline});
  RawPeer peer(address());
  peer.greet();
  peer.send(wire::Allocate{wire::kMaxReadBytes});
  peer.receive();
  for (int i = 0; i < 6; ++i) peer.send(wire::Read{{1, 0, wire::kMaxReadBytes}});
  EXPECT_TRUE(next_client_works());
  EXPECT_TRUE(eventually([&] { return !server->status().clients.at(0).present; }));
}

TEST_F(BadPeer, AClientThatNeverAcknowledges) {
  RawPeer peer(address());
  peer.greet();
  peer.send(wire::Allocate{2 * wire::kMaxReadBytes});
  peer.send(wire::Read{{1, 0, wire::kMaxReadBytes + 1}});
  peer.receive();
  EXPECT_EQ(std::get<wire::Failure>(peer.receive()).code, ErrorCode::invalid_argument);
  for (int i = 0; i < 10; ++i) peer.send(wire::Read{{1, 0, wire::kMaxReadBytes}});
  expect_dropped(peer, "the limit is 64.0 MiB");
}

TEST_F(BadPeer, ClientsThatVanishMidWriteLeakNothing) {
  start({.max_absent = 0, .heartbeat_interval = 2 * kPatience});  // An answer needs no beat.
  for (int i = 0; i < 50; ++i) {
    RawPeer peer(address());
    peer.greet();
    peer.send(wire::Allocate{1024});
    peer.send(wire::Write{{1, 0, 1024}, /*weight=*/i % 2 == 0});
    peer.send(wire::Data{}, Bytes(i + 1));
    peer.receive();
  }
  EXPECT_TRUE(eventually([&] { return next_client_works() && server->status().clients.empty(); }));
  EXPECT_TRUE(is_empty());
}

}  // namespace
}  // namespace outboard
