// A connection that has passed its handshake, and whom it is from.
#pragma once

#include <optional>

#include "server/status.h"
#include "wire/channel.h"
#include "wire/tcp.h"
#include "wire/tokens.h"

namespace outboard {

struct Caller {
  Viewer viewer;
  std::optional<wire::Token> token;
};

struct ClientConnection {
  std::shared_ptr<wire::Channel> channel;
  wire::TcpConnection* tcp = nullptr;  ///< Beneath the channel, and as long-lived.
  std::string peer;
};

/// Decides when a client that may be waiting should hear from the server.
class Pulse {
 public:
  /// To be called at each interval. Never waits. Throws StreamClosed.
  void beat(wire::Channel& channel, bool busy, const wire::Alive& alive, uint64_t acknowledged);

 private:
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  int quiet_intervals_ = 0;
};

}  // namespace outboard
