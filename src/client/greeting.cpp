#include "client/greeting.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "client/credentials.h"

namespace outboard {
namespace {

// Null if the connection was cut, and it is not yet `last_try`.
std::optional<Greeted> try_first_greeting(const Route& route, const wire::Hello& hello,
                                          const LinkOptions& options,
                                          wire::Clock::time_point last_try) {
  bool connected = false;
  const auto unusable = [&](const Error& error) {
    return Error(error.code(),
                 fmt::format("cannot use the server at {}: {}", route.name, error.what()));
  };
  try {
    auto stream = route.connect(options.connect_timeout);
    connected = true;
    return greet(std::move(stream), hello, 0, options.connect_timeout);
  } catch (const wire::StreamClosed& error) {
    if (wire::Clock::now() < last_try) return {};
    throw unusable(error);
  } catch (const wire::Unauthorised& error) {
    throw unusable(error);
  } catch (const Error& error) {
    if (connected || error.code() != ErrorCode::link_failure) throw unusable(error);
    fail(error.code(), "cannot reach a server at {}: {}. Is `outboard serve` running there?",
         route.name, error.what());
  }
}

}  // namespace

Route route_to(const wire::Address& address, const LinkOptions& options) {
  const auto dialer = options.secret ? std::make_shared<Dialer>(address, *options.secret)
                                     : std::make_shared<Dialer>(address);
  return {address.text(),
          [dialer](wire::Clock::duration timeout) { return dialer->connect(timeout); }};
}

Greeted greet(std::unique_ptr<wire::ByteStream> stream, const wire::Hello& hello,
              uint64_t acknowledged, wire::Clock::duration timeout) {
  auto channel = std::make_shared<wire::Channel>(
      std::move(stream),
      wire::Patience{.timeout = timeout, .deadline = wire::Clock::now() + timeout});
  channel->queue_preamble();
  channel->queue(hello, acknowledged);
  channel->flush();
  if (const uint32_t version = channel->receive_preamble(); version != wire::kProtocolVersion) {
    throw Refused(ErrorCode::protocol,
                  fmt::format("it speaks protocol version {}, and this client version {}", version,
                              wire::kProtocolVersion));
  }
  wire::Frame answer = receive_answer(*channel);
  auto* welcome = std::get_if<wire::Welcome>(&answer.message);
  wire::expect(welcome != nullptr, "it did not answer the greeting");
  return {std::move(channel), std::move(*welcome), answer.header.acknowledged};
}

Greeted greet_first(const Route& route, wire::Hello& hello, const LinkOptions& options) {
  const wire::Clock::time_point last_try =
      wire::Clock::now() + std::min(options.connect_timeout, options.reconnect_window);
  for (BackOff back_off;; back_off.pause()) {
    ++hello.attempt;
    if (auto greeted = try_first_greeting(route, hello, options, last_try)) {
      return std::move(*greeted);
    }
  }
}

wire::Frame receive_answer(wire::Channel& channel) {
  for (;;) {
    wire::Frame frame = channel.receive();
    if (const auto* failure = std::get_if<wire::Failure>(&frame.message)) {
      throw Refused(failure->code, failure->text);
    }
    if (!std::holds_alternative<wire::Alive>(frame.message) &&
        !std::holds_alternative<wire::Unknown>(frame.message)) {
      return frame;
    }
  }
}

void BackOff::pause() {
  using std::chrono::milliseconds;
  std::this_thread::sleep_for(next_);
  next_ = std::clamp(2 * next_, milliseconds(10), milliseconds(1000));
}

}  // namespace outboard
