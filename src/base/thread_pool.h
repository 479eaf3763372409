#pragma once

#include <atomic>
#include <concepts>
#include <condition_variable>
#include <cstdint>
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

  /// Calls `task(index)` or `task(index, thread)` for every index below `count`, and returns when
  /// all are done. `thread` is below threads(), and differs between the loop's tasks that run at
  /// once. Tasks must not throw or start a loop of their own. Concurrent callers take turns, in
  /// the order in which they came.
  template <typename Task>
  void for_each(int64_t count, const Task& task) {
    run({count, &task, [](const void* erased, int64_t index, [[maybe_unused]] int thread) {
           if constexpr (std::invocable<const Task&, int64_t, int>) {
             (*static_cast<const Task*>(erased))(index, thread);
           } else {
             (*static_cast<const Task*>(erased))(index);
           }
         }});
  }

 private:
  static constexpr size_t kCacheLine = 64;

  struct Loop {
    int64_t count = 0;
    const void* task = nullptr;
    void (*call)(const void* task, int64_t index, int thread) = nullptr;
  };

  /// A count that threads wait on: spinning at first, then asleep.
  class alignas(kCacheLine) Counter {
   public:
    uint64_t value() const { return value_; }
    void add(uint64_t amount);
    void await(uint64_t least);

   private:
    std::atomic<uint64_t> value_{0};
    std::atomic<int> sleepers_{0};
    std::mutex mutex_;
    std::condition_variable changed_;
  };

  void run(const Loop& loop);
  void work(int thread);
  void take_tasks(int thread);
  void stop();

  Counter loops_started_;
  Counter loops_finished_;
  Counter tasks_finished_;
  alignas(kCacheLine) std::atomic<int64_t> unclaimed_{0};
  Loop loop_;
  alignas(kCacheLine) std::atomic<uint64_t> tickets_{0};
  alignas(kCacheLine) std::atomic<bool> stopping_{false};
  std::vector<std::thread> workers_;
};

}  // namespace outboard
