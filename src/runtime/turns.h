#pragma once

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
  using Clock = std::chrono::steady_clock;

  /// One workspace's place. For one thread at a time; it must not outlive its stream.
  class Seat {
   public:
    Seat(Turns& turns, Stream& stream, bool takes_turns)
        : turns_(turns), stream_(stream), takes_turns_(takes_turns) {}
    ~Seat();
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;

    void run(Program& program, std::byte* work);

   private:
    Clock::duration time_owed();
    void mark_now_and_then();

    Turns& turns_;
    Stream& stream_;
    const bool takes_turns_;
    // Of the last graph, if there were others about.
    std::unique_ptr<Event> start_;
    std::shared_ptr<Event> end_;
    Clock::time_point launched_;
    std::unique_ptr<Event> mark_;
    uint64_t unmarked_runs_ = 0;
  };

 private:
  class Turn;

  /// Returns whether another seat has run lately.
  bool arrive(const Seat& seat);
  /// Waits for those in line, and for their work on the device.
  void take();
  void pass_on();
  bool is_wanted();
  /// Whether someone gets in line by the time that another seat is expected, and before `end`.
  bool await_taker(const Seat& waiter, Clock::time_point end);

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t tickets_ = 0;
  uint64_t serving_ = 0;
  std::shared_ptr<Event> end_of_last_;
  const Seat* last_to_arrive_ = nullptr;
  Clock::time_point shared_until_;
  const Seat* last_to_run_ = nullptr;
  Clock::time_point expected_again_;
};

}  // namespace outboard
