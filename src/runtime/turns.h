#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "device/device.h"

namespace outboard {

/// Shares a device's time. Workspaces run their graphs one at a time, in the order in which they
/// came. A graph that can pause does so after a slice, and whoever has had a long turn stands aside
/// for as long again while others keep coming. So tokens get about half the time beside a prompt.
class Turns {
 public:
  /// One workspace's place. For one thread at a time; it must not outlive its stream.
  class Seat {
   public:
    Seat(Turns& turns, Stream& stream, Priority priority);
    ~Seat();
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;

    void run(Program& program, std::byte* work);

   private:
    void mark_now_and_then();

    Turns& turns_;
    Stream& stream_;
    const bool urgent_;
    std::shared_ptr<Event> end_of_last_;
    std::chrono::steady_clock::time_point start_of_last_;
    std::unique_ptr<Event> mark_;
    uint64_t unmarked_runs_ = 0;
  };

 private:
  class Turn;

  /// Waits for those in line, and for their work on the device.
  void take();
  void pass_on();
  bool is_shared() const { return seats_ > 1; }
  bool is_wanted();
  bool has_served_since(const Event* end_of_turn);
  /// Whether someone gets in line within the time that a client needs between two tokens.
  bool await_taker();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<size_t> seats_{0};
  uint64_t tickets_ = 0;
  uint64_t serving_ = 0;
  std::shared_ptr<Event> end_of_last_;
};

}  // namespace outboard
