#include "models/rwkv/generate.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <deque>
#include <optional>

namespace outboard::rwkv {
namespace {

using Clock = std::chrono::steady_clock;

// One runs while the host hears of the one before, and the third rides out a slow link.
constexpr size_t kBurstsInFlight = 3;
// Long enough to hide a wait for the device, and short enough to read as a stream.
constexpr std::chrono::milliseconds kShortBurst{20};
constexpr std::chrono::milliseconds kLongBurst{80};

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct Burst {
  int steps = 0;
  std::vector<uint64_t> positions;  // Of each slot, before the first step.
  std::vector<float> log;
  FenceId fence = 0;
};

class Bursts {
 public:
  Bursts(Sequences& sequences, const Sampling& sampling, Pace pace)
      : sequences_(sequences),
        workspace_(sequences.model().workspace()),
        sampling_(sampling),
        pace_(pace),
        steps_(pace.least_steps) {}
  Bursts(const Bursts&) = delete;
  Bursts& operator=(const Bursts&) = delete;
  ~Bursts() {
    try {
      if (!empty()) workspace_.finish();  // Their reads must land before their memory goes.
    } catch (const Error&) {
      // Nobody wants these steps, and a broken device or link fails the next call too.
    }
  }

  bool empty() const { return queued_.empty(); }
  /// False when the oldest should be collected first.
  bool has_room() {
    return empty() || (queued_.size() < kBurstsInFlight && !workspace_.poll(queued_.front().fence));
  }

  /// Returns how many steps it took of `most`.
  int queue(int64_t most, std::span<const uint64_t> seeds) {
    Burst& burst = queued_.emplace_back(Burst{static_cast<int>(std::min<int64_t>(steps_, most))});
    for (int64_t slot = 0; slot < sequences_.slots(); ++slot)
      burst.positions.push_back(sequences_.position(slot));
    for (int step = 0; step < burst.steps; ++step) sequences_.step(sampling_, seeds, step);
    burst.log.resize(burst.steps * sequences_.slots());
    workspace_.read(sequences_.log(burst.steps), std::as_writable_bytes(std::span(burst.log)));
    burst.fence = workspace_.fence();
    return burst.steps;
  }

  Burst collect() {
    workspace_.wait(queued_.front().fence);
    Burst burst = std::move(queued_.front());
    queued_.pop_front();
    const Clock::time_point now = Clock::now();
    const Clock::duration interval = now - std::exchange(collected_, now);
    if (interval < kShortBurst) steps_ = std::min(2 * steps_, pace_.most_steps);
    if (interval > kLongBurst) steps_ = std::max(steps_ / 2, pace_.least_steps);
    return burst;
  }

  int32_t token(const Burst& burst, int step, int64_t slot) {
    const float note = burst.log[step * sequences_.slots() + slot];
    if (std::isnan(note)) sequences_.fail_on_logits(slot, burst.positions[slot] + step);
    return static_cast<int32_t>(note);
  }

 private:
  Sequences& sequences_;
  Workspace& workspace_;
  const Sampling& sampling_;
  Pace pace_;
  int steps_;
  std::deque<Burst> queued_;
  Clock::time_point collected_ = Clock::now();
};

void require_context(const Sequences& start, const Request& request) {
  require(start.position() > 0 || !request.prompt.empty() || request.tokens == 0,
          "there is nothing to continue: the prompt is empty");
}

// Every burst starts at a mark. To stop inside one, the sequence returns there and repeats the
// steps that count, which pick the same tokens again. Shrinking cannot be undone, so that step runs
// with no other in flight.
int64_t generate_exactly(Sequences& sequence, const Sampling& sampling, const Request& request,
                         Pace pace) {
  const std::span seed(&request.seed, 1);
  std::array<Sequences::Mark, kBurstsInFlight> marks;
  Bursts bursts(sequence, sampling, pace);
  size_t begun = 0;
  size_t collected = 0;
  int64_t queued = 0;
  int64_t taken = 0;
  while (taken < request.tokens) {
    const int64_t undoable = sequence.cache().tokens_before_shrinking();
    if (queued < request.tokens && (undoable > 0 ? bursts.has_room() : bursts.empty())) {
      sequence.set(marks[begun++ % marks.size()]);
      queued += bursts.queue(std::clamp<int64_t>(undoable, 1, request.tokens - queued), seed);
      if (undoable > 0) continue;
    }
    const Burst burst = bursts.collect();
    const Sequences::Mark& mark = marks[collected++ % marks.size()];
    for (int step = 0; step < burst.steps; ++step) {
      ++taken;
      if (request.take(bursts.token(burst, step, 0))) continue;
      if (taken == queued) return taken;
      sequence.return_to(mark);
      for (int again = 0; again <= step; ++again) sequence.step(sampling, seed, again);
      return taken;
    }
  }
  return taken;
}

class Batch {
 public:
  Batch(const Sequences& start, const Sampling& sampling, std::span<const Request> requests,
        int64_t width, Pace pace)
      : start_(start),
        reader_(start.model(), start.cache().settings()),
        sequences_(start.model(), start.cache().settings(), width),
        bursts_(sequences_, sampling, pace),
        running_(width),
        seeds_(width) {
    for (const Request& request : requests) jobs_.push_back({request});
  }

  Tally run() {
    const Clock::time_point start = Clock::now();
    while (true) {
      fill_slots();
      int64_t wanted = 0;
      for (const Job* job : running_)
        wanted = std::max(wanted, job != nullptr ? job->request.tokens - job->queued : 0);
      if (wanted == 0 && bursts_.empty()) break;
      if (wanted > 0 && bursts_.has_room()) {
        queue(wanted);
      } else {
        deliver();
      }
    }
    tally_.generating_seconds = seconds_since(start) - tally_.prompt_seconds;
    return tally_;
  }

 private:
  struct Job {
    const Request& request;
    int64_t queued = 0;
    int64_t taken = 0;
    bool ended = false;
  };

  static void end(Job& job) {
    job.ended = true;
    if (job.request.end) job.request.end();
  }

  Job* next_job() {
    while (next_ < jobs_.size() && jobs_[next_].request.tokens == 0) end(jobs_[next_++]);
    return next_ < jobs_.size() ? &jobs_[next_++] : nullptr;
  }

  // Prompts are read in a slot of their own, so that their graphs serve every slot.
  void fill_slots() {
    Workspace& workspace = start_.model().workspace();
    std::optional<Clock::time_point> start;
    for (int64_t slot = 0; slot < sequences_.slots(); ++slot) {
      Job*& job = running_[slot];
      if (job != nullptr && !job->ended) continue;
      job = next_job();
      if (job == nullptr) {
        // An idle slot steps with the others, and its cache must not grow on theirs.
        if (sequences_.cache().entries(slot) > 0) sequences_.reset(slot);
        continue;
      }
      if (!start) {
        workspace.finish();
        start = Clock::now();
      }
      reader_.assign(0, start_);
      reader_.feed(job->request.prompt);
      sequences_.assign(slot, reader_);
      seeds_[slot] = job->request.seed;
      tally_.prompt_tokens += std::ssize(job->request.prompt);
    }
    if (!start) return;
    workspace.finish();
    tally_.prompt_seconds += seconds_since(*start);
  }

  void queue(int64_t wanted) {
    const int steps = bursts_.queue(wanted, seeds_);
    for (Job* job : running_) {
      if (job != nullptr) job->queued += steps;
    }
    owners_.push_back(running_);
  }

  void deliver() {
    const Burst burst = bursts_.collect();
    for (int64_t slot = 0; slot < sequences_.slots(); ++slot) {
      Job* job = owners_.front()[slot];
      for (int step = 0; job != nullptr && !job->ended && step < burst.steps; ++step) {
        ++tally_.generated_tokens;
        const bool goes_on = job->request.take(bursts_.token(burst, step, slot));
        if (++job->taken == job->request.tokens || !goes_on) end(*job);
      }
    }
    owners_.pop_front();
  }

  const Sequences& start_;
  Sequences reader_;
  Sequences sequences_;
  Bursts bursts_;
  std::vector<Job> jobs_;
  size_t next_ = 0;
  std::vector<Job*> running_;  // By slot.
  std::vector<uint64_t> seeds_;
  std::deque<std::vector<Job*>> owners_;  // Of the slots, in each burst in flight.
  Tally tally_;
};

}  // namespace

Tally generate(Sequences& sequence, const Sampling& sampling, const Request& request,
               const Sequences::LogitSink& logits, Pace pace) {
  require_context(sequence, request);
  Workspace& workspace = sequence.model().workspace();
  Tally tally{.prompt_tokens = std::ssize(request.prompt)};
  workspace.finish();
  Clock::time_point start = Clock::now();
  sequence.feed(request.prompt, logits);
  workspace.finish();
  tally.prompt_seconds = seconds_since(start);
  if (request.tokens == 0) sequence.read_sound_record();  // Otherwise the sampler looks.
  start = Clock::now();
  tally.generated_tokens = generate_exactly(sequence, sampling, request, pace);
  tally.generating_seconds = seconds_since(start);
  if (request.end) request.end();
  return tally;
}

Tally generate_batch(const Sequences& start, const Sampling& sampling,
                     std::span<const Request> requests, int64_t width, Pace pace) {
  if (requests.empty()) return {};
  for (const Request& request : requests) require_context(start, request);
  width = std::clamp<int64_t>(width, 1, std::ssize(requests));
  return Batch(start, sampling, requests, width, pace).run();
}

}  // namespace outboard::rwkv
