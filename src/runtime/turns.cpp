#include "runtime/turns.h"

#include <algorithm>
#include <utility>

namespace outboard {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kSlice = 10ms;
constexpr auto kGapBetweenTokens = 1500us;
constexpr uint64_t kRunsPerMark = 16;

}  // namespace

/// The device, for as long as this lives.
class Turns::Turn {
 public:
  explicit Turn(Turns& turns) : turns_(turns) { take(); }
  ~Turn() {
    if (held_) turns_.pass_on();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  Clock::time_point start() const { return start_; }

  void stand_aside(Clock::duration at_most) {
    const Clock::time_point end = Clock::now() + at_most;
    for (bool wanted = true; wanted;) {
      held_ = false;
      turns_.pass_on();
      wanted = turns_.await_taker();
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
  bool held_ = false;
  Clock::time_point start_;
};

Turns::Seat::Seat(Turns& turns, Stream& stream, Priority priority)
    : turns_(turns), stream_(stream), urgent_(priority == Priority::high) {
  ++turns_.seats_;
}

Turns::Seat::~Seat() {
  const std::lock_guard lock(turns_.mutex_);
  --turns_.seats_;
  if (turns_.end_of_last_ == end_of_last_) turns_.end_of_last_.reset();
}

void Turns::Seat::run(Program& program, std::byte* work) {
  if (urgent_) {
    program.run(work);
    return mark_now_and_then();
  }
  // A workspace gets in line only when its last graph has finished.
  Clock::duration last_took{};
  if (turns_.is_shared() && end_of_last_ && !end_of_last_->reached()) {
    end_of_last_->wait();
    last_took = Clock::now() - start_of_last_;
  }
  const bool others_waited = last_took > kSlice && turns_.has_served_since(end_of_last_.get());
  Turn turn(turns_);
  if (others_waited) turn.stand_aside(last_took);
  program.run_with_pauses(work, [&] {
    const Clock::duration held = Clock::now() - turn.start();
    if (held > kSlice && turns_.is_wanted()) turn.stand_aside(std::min<Clock::duration>(held, 1s));
  });
  if (!turns_.is_shared()) return mark_now_and_then();
  start_of_last_ = turn.start();
  end_of_last_ = stream_.record();
  const std::lock_guard lock(turns_.mutex_);
  turns_.end_of_last_ = end_of_last_;
}

// Bounds the queue, without the cost of an event for every graph.
void Turns::Seat::mark_now_and_then() {
  if (++unmarked_runs_ % kRunsPerMark != 0) return;
  if (mark_) mark_->wait();
  mark_ = stream_.record();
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

bool Turns::has_served_since(const Event* end_of_turn) {
  const std::lock_guard lock(mutex_);
  return end_of_last_.get() != end_of_turn;
}

bool Turns::await_taker() {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, kGapBetweenTokens, [this] { return tickets_ > serving_; });
}

}  // namespace outboard
