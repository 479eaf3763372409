#pragma once

#include <pthread.h>

#include <csignal>

namespace outboard::cli {

/// Holds SIGINT and SIGTERM back for `wait`. Threads inherit that, so it comes before any starts.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    waited_for_ = signals_;
    sigaddset(&waited_for_, kWake);
    pthread_sigmask(SIG_BLOCK, &waited_for_, nullptr);
    std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may go away.
  }

  /// A second signal ends the process at once.
  void wait() {
    int number = 0;
    sigwait(&waited_for_, &number);
    pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  }

  /// Ends `wait`, now or later, from any thread.
  void wake() const { pthread_kill(waiter_, kWake); }

 private:
  static constexpr int kWake = SIGUSR2;

  pthread_t waiter_ = pthread_self();
  sigset_t signals_{};
  sigset_t waited_for_{};
};

}  // namespace outboard::cli
