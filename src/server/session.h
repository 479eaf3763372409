#pragma once

#include <atomic>
#include <thread>

#include "server/request_handler.h"
#include "server/server.h"
#include "wire/tcp.h"

namespace outboard {

/// One connection from its greeting to its end, on a thread of its own.
class Session {
 public:
  /// `clients` counts the sessions that have opened a workspace, and so names them in the log.
  Session(wire::TcpListener::Accepted connection, std::shared_ptr<Engine> pool,
          ServerOptions options, std::atomic<uint64_t>& clients);
  /// Waits for the call that is under way.
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  bool finished() const { return finished_; }
  /// Shows the client that the server lives, if the client may be waiting for it.
  void beat();
  void interrupt();

 private:
  void run() noexcept;
  void converse();
  wire::Hello receive_greeting();
  void send_welcome();
  bool await_request(RequestHandler& handler);
  void end_with(const Error& error);

  std::shared_ptr<Engine> pool_;
  ServerOptions options_;
  std::atomic<uint64_t>& clients_;
  wire::Clock::duration spin_;
  wire::Channel channel_;
  std::string name_;
  bool has_workspace_ = false;
  WorkCounts counts_;
  std::atomic<bool> busy_{false};
  std::atomic<bool> interrupted_{false};
  std::atomic<bool> finished_{false};
  std::thread thread_;  // Last, since it uses the rest.
};

}  // namespace outboard
