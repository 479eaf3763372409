// From a server's address to a connection that it has welcomed.
#pragma once

#include <functional>

#include "client/link_options.h"
#include "wire/address.h"
#include "wire/channel.h"

namespace outboard {

/// How to reach one server, again and again.
struct Route {
  std::string name;  ///< For errors and the log.
  /// Throws with the reason alone.
  std::function<std::unique_ptr<wire::ByteStream>(wire::Clock::duration timeout)> connect;
};

/// Over TCP, and TLS if there is a token.
Route route_to(const wire::Address& address, const LinkOptions& options);

/// The server has answered, and the answer is no.
class Refused : public Error {
 public:
  using Error::Error;
};

struct Greeted {
  std::shared_ptr<wire::Channel> channel;
  wire::Welcome welcome;
  uint64_t acknowledged = 0;
};

/// Throws with the reason alone.
Greeted greet(std::unique_ptr<wire::ByteStream> stream, const wire::Hello& hello,
              uint64_t acknowledged, wire::Clock::duration timeout);
/// Repeats a greeting that is cut, and counts `hello`'s attempts. It does not wait for a server
/// that is not there. Its errors name the server.
Greeted greet_first(const Route& route, wire::Hello& hello, const LinkOptions& options);

/// Passes over heartbeats, and throws Refused for a Failure.
wire::Frame receive_answer(wire::Channel& channel);

/// The pauses between attempts: none at first, and then ever longer, up to a second.
class BackOff {
 public:
  void pause();

 private:
  std::chrono::milliseconds next_{0};
};

}  // namespace outboard
