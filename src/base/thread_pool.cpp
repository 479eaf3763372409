#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <fstream>

#include "base/portable.h"

namespace outboard {
namespace {

// Longer than the gap between two tokens, and short enough to go unnoticed when idle.
constexpr auto kSpinTime = std::chrono::microseconds(500);
// Some microseconds. Yielding between them keeps a machine with too few cores moving.
constexpr int kPausesPerYield = 256;

void pause_briefly() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

int usable_cores() {
  int64_t cores = std::max(1U, std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
  // A container may see every core and have time on only a few.
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period;
  if (quota > 0 && period > 0) cores = std::min(cores, divide_up(quota, period));
#endif
  return static_cast<int>(cores);
}

}  // namespace

// Either this sees the sleeper or the sleeper sees the new value: both are sequentially consistent.
void ThreadPool::Counter::add(uint64_t amount) {
  value_ += amount;
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

void ThreadPool::Counter::await(uint64_t least) {
  if (value_ >= least) return;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (std::chrono::steady_clock::now() < deadline) {
    for (int i = 0; i < kPausesPerYield; ++i) {
      if (value_ >= least) return;
      pause_briefly();
    }
    std::this_thread::yield();
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, [&] { return value_ >= least; });
  --sleepers_;
}

ThreadPool::ThreadPool(int threads) {
  const int total = threads > 0 ? threads : usable_cores();
  try {
    for (int i = 1; i < total; ++i) workers_.emplace_back([this, i] { work(i); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  loops_started_.add(1);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const Loop& loop) {
  if (loop.count <= 1 || workers_.empty()) {
    for (int64_t index = 0; index < loop.count; ++index) loop.call(loop.task, index, 0);
    return;
  }
  loops_finished_.await(tickets_++);
  const uint64_t all_finished = tasks_finished_.value() + loop.count;
  loop_ = loop;
  unclaimed_ = loop.count;
  loops_started_.add(1);
  take_tasks(0);
  tasks_finished_.await(all_finished);
  loops_finished_.add(1);
}

// A loop waits for its tasks and not for the workers, so one that wakes late delays nobody. A claim
// keeps the loop open until it is reported finished: only in between may loop_ be read.
void ThreadPool::take_tasks(int thread) {
  int64_t left = unclaimed_--;
  if (left <= 0) return;
  const Loop loop = loop_;
  uint64_t finished = 0;
  for (; left > 0; left = unclaimed_--, ++finished) loop.call(loop.task, loop.count - left, thread);
  tasks_finished_.add(finished);
}

void ThreadPool::work(int thread) {
  for (uint64_t seen = 0; !stopping_;) {
    loops_started_.await(seen + 1);
    seen = loops_started_.value();
    take_tasks(thread);
  }
}

}  // namespace outboard
