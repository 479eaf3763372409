#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace outboard {

/// A shared mutex that stops new sharers as soon as someone wants it alone. The standard one may
/// keep such a caller waiting for as long as there is load.
class Gate {
 public:
  void lock_shared();
  bool try_lock_shared();
  void unlock_shared();

  /// For one thread at a time.
  bool try_lock_for(std::chrono::milliseconds timeout);
  void unlock();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int inside_ = 0;
  bool closed_ = false;
};

}  // namespace outboard
