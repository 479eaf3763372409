#pragma once

#include <sys/types.h>

#include "client/greeting.h"
#include "wire/conversation.h"

namespace outboard {

/// A client's session on a server: opens it, gets it back when its connection breaks, and ends it,
/// at the latest when the process exits.
class Lifeline {
 public:
  Lifeline(Route route, const WorkspaceOptions& workspace, LinkOptions options);
  ~Lifeline();
  Lifeline(const Lifeline&) = delete;
  Lifeline& operator=(const Lifeline&) = delete;

  const std::string& server_name() const { return route_.name; }
  const LinkOptions& options() const { return options_; }
  /// The first one.
  const wire::Welcome& welcome() const { return welcome_; }
  wire::Conversation& conversation() { return conversation_; }

  /// Attaches the conversation to a new connection. Throws, with the reason alone, if it cannot.
  void resume(const Error& cause);
  uint64_t resumptions() const { return resumptions_; }
  /// The server has a reason not to get on, which is not the link.
  void excuse_standstill() { fruitless_resumptions_ = 0; }

  /// Tells the server to free the workspace, and waits a little for that. From any thread.
  void leave() noexcept;
  /// For a session that is lost: there will be no goodbye.
  void abandon();
  bool has_left() const { return left_; }

 private:
  void attach(Greeted greeted);
  void count_resumption(const Error& cause);
  uint64_t progress();
  Greeted reconnect(const Error& cause);

  const Route route_;
  const LinkOptions options_;
  const wire::SessionId session_;
  const pid_t process_;
  uint64_t attempts_ = 0;
  wire::Welcome welcome_;
  wire::Conversation conversation_;
  uint64_t resumptions_ = 0;
  uint64_t fruitless_resumptions_ = 0;
  uint64_t progress_at_last_break_ = 0;
  std::atomic<bool> left_{false};
};

}  // namespace outboard
