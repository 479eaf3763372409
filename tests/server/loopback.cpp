#include "server/loopback.h"

#include <thread>
#include <utility>

#include "graph/builder.h"

namespace outboard {

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = wire::Clock::now() + kPatience;
  while (!condition()) {
    if (wire::Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

Graph doubling_graph(BufferId buffer) {
  GraphBuilder builder;
  const ValueId x = builder.view(buffer, 0, Layout::dense(Type::f32, {4, 1, 1, 1}));
  builder.apply_into(x, Op::add, {x, x});
  return builder.finish();
}

Bytes read_back(Workspace& workspace, Region region) {
  Bytes bytes(region.bytes);
  workspace.read(region, bytes);
  workspace.finish();
  return bytes;
}

testing::AssertionResult works(Workspace& workspace, float seed) {
  std::array<float, 4> values = {seed, 2, 3, 4};
  const Region region{workspace.allocate(sizeof values), 0, sizeof values};
  workspace.write(region, std::as_bytes(std::span(values)));
  workspace.run(workspace.prepare(doubling_graph(region.buffer)));
  workspace.read(region, std::as_writable_bytes(std::span(values)));
  workspace.free(region.buffer);
  workspace.finish();
  return testing::AssertionResult(values == std::array<float, 4>{2 * seed, 4, 6, 8})
         << "the result is " << testing::PrintToString(values);
}

Loopback::~Loopback() {
  controls.hold_runs = false;
  controls.hold_events = false;
}

void Loopback::start(const ServerOptions& options) { server.emplace(pool, options); }

testing::AssertionResult Loopback::next_client_works() const {
  RemoteWorkspace workspace(address());
  return works(workspace);
}

RawPeer::RawPeer(std::unique_ptr<wire::ByteStream> stream)
    : stream_(*stream), channel_(std::move(stream), {.timeout = kPatience}) {}

void RawPeer::send_bytes(std::span<const std::byte> bytes) try {
  while (!bytes.empty() && stream_.wait({.writable = true}, kPatience)) {
    bytes = bytes.subspan(stream_.send_some(bytes, {}));
  }
} catch (const wire::StreamClosed&) {
  // What the other end said before it closed can still be read.
}

void RawPeer::send(const wire::Message& message, std::span<const std::byte> payload) {
  channel_.send(message, payload);
  channel_.flush();
}

wire::Message RawPeer::receive() {
  if (!std::exchange(has_preamble_, true)) channel_.receive_preamble();
  for (;;) {
    wire::Message message = channel_.receive().message;
    if (!std::holds_alternative<wire::Alive>(message)) return message;
  }
}

void RawPeer::greet() {
  send_object(wire::Preamble{});
  send(wire::Hello{});
  ASSERT_TRUE(std::holds_alternative<wire::Welcome>(receive()));
}

std::string RawPeer::last_words() {
  std::string words;
  try {
    for (;;) {
      const wire::Message message = receive();
      if (const auto* failure = std::get_if<wire::Failure>(&message)) words = failure->text;
    }
  } catch (const wire::StreamClosed&) {
    return words;
  }
}

}  // namespace outboard
