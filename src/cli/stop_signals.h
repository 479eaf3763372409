#pragma once

#include <csignal>

namespace outboard::cli {

/// Holds SIGINT and SIGTERM back for `wait`. Threads inherit that, so it comes before any starts.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may go away.
  }

  /// A second signal ends the process at once.
  void wait() {
    int number = 0;
    sigwait(&signals_, &number);
    pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  }

 private:
  sigset_t signals_{};
};

}  // namespace outboard::cli
