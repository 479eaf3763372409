#pragma once

#include "server/request_handler.h"

namespace outboard {

/// What a session's thread and the server's tell each other without a lock.
struct Activity {
  enum class Phase : uint8_t { serving, draining, ending };

  std::atomic<Phase> phase{Phase::serving};
  std::atomic<bool> busy{false};  ///< The client may be waiting for the session.
};

/// Gives a handler the requests of one connection, and reports fences between them.
class RequestLoop {
 public:
  RequestLoop(RequestHandler& handler, wire::Conversation& conversation, Activity& activity,
              wire::Clock::duration spin)
      : handler_(handler), conversation_(conversation), activity_(activity), spin_(spin) {}

  /// Returns when the phase says so. Throws StreamClosed if the connection breaks first.
  void run();

 private:
  bool await_request();

  RequestHandler& handler_;
  wire::Conversation& conversation_;
  Activity& activity_;
  wire::Clock::duration spin_;
};

}  // namespace outboard
