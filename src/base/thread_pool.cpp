#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>

namespace outboard {
namespace {

constexpr auto kSpinTime = std::chrono::microseconds(300);

int usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  const int total = threads > 0 ? threads : usable_cores();
  for (int i = 1; i < total; ++i) workers_.emplace_back([this] { work(); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::for_each(int64_t count, const std::function<void(int64_t)>& task) {
  if (count <= 1 || workers_.empty()) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  const std::lock_guard lock(turn_);
  task_ = &task;
  count_ = count;
  unfinished_ = count;
  unclaimed_ = count;
  ++round_;
  round_.notify_all();
  take_tasks();
  while (unfinished_ != 0) std::this_thread::yield();
}

// A successful claim keeps the loop open, so only then may task_ and count_ be read.
void ThreadPool::take_tasks() {
  for (int64_t left = unclaimed_--; left > 0; left = unclaimed_--) {
    (*task_)(count_ - left);
    --unfinished_;
  }
}

void ThreadPool::work() {
  for (uint32_t seen = 0; !stopping_;) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (round_ == seen && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    round_.wait(seen);
    seen = round_;
    take_tasks();
  }
}

}  // namespace outboard
