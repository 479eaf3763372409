#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace outboard {

/// Runs loops on several threads. Workers spin briefly between loops, because a graph is hundreds
/// of loops of a few microseconds each, and sleep when none comes.
class ThreadPool {
 public:
  /// `threads` counts the caller; 0 means one for each core that this process may use.
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  /// Calls `task(index)` for every index below `count`, and returns when all are done.
  /// Tasks must not throw or start a loop of their own. Concurrent callers take turns.
  void for_each(int64_t count, const std::function<void(int64_t)>& task);

 private:
  void work();
  void take_tasks();

  std::mutex turn_;
  const std::function<void(int64_t)>* task_ = nullptr;
  int64_t count_ = 0;
  std::atomic<int64_t> unclaimed_{0};
  std::atomic<int64_t> unfinished_{0};
  std::atomic<uint32_t> round_{0};
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> workers_;
};

}  // namespace outboard
