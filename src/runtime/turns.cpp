#include "runtime/turns.h"

#include <algorithm>
#include <utility>

namespace outboard {
namespace {

using namespace std::chrono_literals;

constexpr Turns::Clock::duration kSlice = 10ms;
constexpr Turns::Clock::duration kLongestAside = 1s;
constexpr auto kLongestWaitForAToken = 50ms;
constexpr auto kLately = 1s;
constexpr uint64_t kRunsPerMark = 16;

}  // namespace

/// The device, for as long as this lives.
class Turns::Turn {
 public:
  Turn(Turns& turns, const Seat& seat) : turns_(turns), seat_(seat) { take(); }
  ~Turn() {
    if (held_) turns_.pass_on();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  Clock::time_point start() const { return start_; }

  /// Lets at least those in line go first.
  void stand_aside_until(Clock::time_point end) {
    for (bool wanted = true; wanted;) {
      held_ = false;
      turns_.pass_on();
      wanted = turns_.await_taker(seat_, end);
      take();
      wanted = wanted && Clock::now() < end;
    }
  }

 private:
  void take() {
    turns_.take();
    held_ = true;
    start_ = Clock::now();
  }

  Turns& turns_;
  const Seat& seat_;
  bool held_ = false;
  Clock::time_point start_;
};

Turns::Seat::~Seat() {
  const std::lock_guard lock(turns_.mutex_);
  if (turns_.end_of_last_ == end_) turns_.end_of_last_.reset();
  if (turns_.last_to_arrive_ == this) turns_.last_to_arrive_ = nullptr;
  if (turns_.last_to_run_ == this) turns_.last_to_run_ = nullptr;
}

void Turns::Seat::run(Program& program, std::byte* work) {
  if (!takes_turns_) {
    program.run(work);
    return mark_now_and_then();
  }
  const bool shared = turns_.arrive(*this);
  const Clock::duration owed = shared ? time_owed() : Clock::duration{};
  const Clock::time_point arrived = Clock::now();
  Turn turn(turns_, *this);
  if (owed > Clock::duration{}) turn.stand_aside_until(arrived + owed);
  end_.reset();
  if (shared) start_ = stream_.record();
  program.run_with_pauses(work, [&] {
    const Clock::time_point now = Clock::now();
    if (now - turn.start() > kSlice && turns_.is_wanted())
      turn.stand_aside_until(now + std::min(now - turn.start(), kLongestAside));
  });
  const Clock::duration cycle = arrived - std::exchange(launched_, turn.start());
  if (!shared) return mark_now_and_then();
  end_ = stream_.record();
  const std::lock_guard lock(turns_.mutex_);
  turns_.end_of_last_ = end_;
  // A client that makes tokens is back after its graph, the link and its sampler, as last time.
  turns_.last_to_run_ = this;
  turns_.expected_again_ =
      Clock::now() + (cycle < kLongestWaitForAToken ? cycle * 3 / 2 + 1ms : 0ms);
}

// A workspace gets in line only when its last graph has finished. The time since then counts as
// paid.
Turns::Clock::duration Turns::Seat::time_owed() {
  if (!end_) return {};
  end_->wait();
  const Clock::duration since_launch = Clock::now() - launched_;
  const auto on_device = std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(end_->seconds_since(*start_)));
  const Clock::duration took = std::min(on_device, since_launch);
  return took > kSlice ? std::min(2 * took - since_launch, kLongestAside) : Clock::duration{};
}

// Bounds the queue, without the cost of an event for every graph.
void Turns::Seat::mark_now_and_then() {
  if (++unmarked_runs_ % kRunsPerMark != 0) return;
  if (mark_) mark_->wait();
  mark_ = stream_.record();
}

bool Turns::arrive(const Seat& seat) {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  const Seat* before = std::exchange(last_to_arrive_, &seat);
  if (before != nullptr && before != &seat) shared_until_ = now + kLately;
  return now < shared_until_;
}

void Turns::take() {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = tickets_++;
  changed_.notify_all();
  changed_.wait(lock, [&] { return serving_ == ticket; });
  const std::shared_ptr<Event> before = std::exchange(end_of_last_, nullptr);
  lock.unlock();
  try {
    if (before) before->wait();
  } catch (...) {
    pass_on();
    throw;
  }
}

void Turns::pass_on() {
  const std::lock_guard lock(mutex_);
  ++serving_;
  changed_.notify_all();
}

bool Turns::is_wanted() {
  const std::lock_guard lock(mutex_);
  return tickets_ > serving_ + 1;
}

bool Turns::await_taker(const Seat& waiter, Clock::time_point end) {
  std::unique_lock lock(mutex_);
  const bool expected = last_to_run_ != nullptr && last_to_run_ != &waiter;
  return changed_.wait_until(lock, expected ? std::min(end, expected_again_) : Clock::now(),
                             [this] { return tickets_ > serving_; });
}

}  // namespace outboard
