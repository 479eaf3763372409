#include "cli/sampling_arguments.h"

#include <random>

#include "base/error.h"
#include "base/log.h"
#include "cli/numbers.h"

namespace outboard::cli {

Usage SamplingArguments::added_to(Usage usage) {
  usage.options.insert(
      usage.options.end(),
      {{"temperature", "T", "0 is greedy (default: 0, or 1 with --top-k or --top-p)",
        &temperature_},
       {"top-k", "K", "Draw from the K likeliest tokens; 0 for all", &top_k_},
       {"top-p", "P", "Draw from the fewest tokens whose probabilities reach P", &top_p_},
       {"presence-penalty", "X", "Taken off the logit of a token that the reply has",
        &presence_penalty_},
       {"frequency-penalty", "X", "Taken off for each time that it has it", &frequency_penalty_},
       {"penalty-decay", "X", "Multiplies those counts after each token", &penalty_decay_},
       {"seed", "N", "Makes draws repeat (default: random)", &seed_}});
  return usage;
}

rwkv::Sampling SamplingArguments::sampling() const {
  constexpr float kMost = 100;
  rwkv::Sampling sampling;
  if (!top_k_.empty() || !top_p_.empty()) sampling.temperature = 1;
  if (!temperature_.empty())
    sampling.temperature = parse_real(temperature_, "--temperature", 0, kMost);
  if (!top_k_.empty())
    sampling.top_k = static_cast<int64_t>(parse_number(top_k_, "--top-k", 0, INT32_MAX));
  if (!top_p_.empty()) sampling.top_p = parse_real(top_p_, "--top-p", 0, 1);
  sampling.presence_penalty = parse_real(presence_penalty_, "--presence-penalty", -kMost, kMost);
  sampling.frequency_penalty = parse_real(frequency_penalty_, "--frequency-penalty", -kMost, kMost);
  sampling.penalty_decay = parse_real(penalty_decay_, "--penalty-decay", 0, 1);
  return sampling;
}

uint64_t SamplingArguments::seed() const {
  if (!seed_.empty()) return parse_number(seed_, "--seed", 0, UINT64_MAX);
  const uint64_t seed = std::random_device()();
  if (!sampling().is_greedy()) log::info("drawing with --seed {}", seed);
  return seed;
}

}  // namespace outboard::cli
