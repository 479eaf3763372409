#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "runtime/engine.h"

namespace outboard {

struct ServerOptions {
  std::string listen = "127.0.0.1:0";  ///< HOST[:PORT] on loopback. Port 0 takes a free one.
  size_t max_clients = 128;
  /// For the whole greeting, from the moment of connecting.
  std::chrono::milliseconds greeting_timeout{5'000};
  /// For a client that stops in the middle of a message, or takes none of its replies.
  std::chrono::milliseconds stall_timeout{60'000};
  /// How often a client hears from the server during a long call. Keep it well under the clients'
  /// silence timeout.
  std::chrono::milliseconds heartbeat_interval{1'000};
};

/// Gives each client that connects a workspace on one device, and a thread.
class Server {
 public:
  /// Serves from the moment it returns. Throws if it cannot listen.
  explicit Server(std::shared_ptr<Engine> pool, const ServerOptions& options = {});
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  /// HOST:PORT, as `open_workspace` takes it.
  std::string address() const;
  /// Closes every connection, and waits for the calls that are under way.
  void stop();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace outboard
