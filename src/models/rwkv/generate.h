// Generation. A token goes from the sampler to the next step on the device, so steps are queued in
// bursts, ahead of the reads that tell the host what they picked.
#pragma once

#include "models/rwkv/sequences.h"

namespace outboard::rwkv {

struct Request {
  std::vector<int32_t> prompt;  ///< May be empty if the sequence is not.
  int64_t tokens = 0;           ///< The most to generate.
  uint64_t seed = 0;
  std::function<bool(int32_t)> take;  ///< Gets each token, and returns false to make it the last.
  std::function<void()> end;          ///< Optional.
};

struct Tally {
  int64_t prompt_tokens = 0;
  double prompt_seconds = 0;
  int64_t generated_tokens = 0;
  double generating_seconds = 0;
};

/// The steps in a burst. Within these bounds, their number follows the speed of device and link.
struct Pace {
  int least_steps = 1;
  int most_steps = Sequences::kLoggedSteps;
};

/// Continues a lone slot. Afterwards it has taken in the prompt and exactly the tokens that `take`
/// got: steps that ran past the last are undone. `logits` gets those after each prompt token.
Tally generate(Sequences& sequence, const Sampling& sampling, const Request& request,
               const Sequences::LogitSink& logits = {}, Pace pace = {});

/// Continues `start` once for each request, `width` at a time, and leaves it as it is. When one
/// ends, the next takes its slot.
Tally generate_batch(const Sequences& start, const Sampling& sampling,
                     std::span<const Request> requests, int64_t width, Pace pace = {});

}  // namespace outboard::rwkv
