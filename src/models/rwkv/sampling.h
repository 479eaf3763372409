// Picking the next token on the device: penalties, then temperature, top-k and top-p.
#pragma once

#include "models/rwkv/composer.h"

namespace outboard::rwkv {

struct Sampling {
  float temperature = 0;  ///< 0 takes the likeliest token.
  int64_t top_k = 0;      ///< 0 for all.
  float top_p = 1;
  float presence_penalty = 0;   ///< Off the logit of a token that has been generated,
  float frequency_penalty = 0;  ///< and this for each time.
  float penalty_decay = 1;      ///< Multiplies those counts after each token.
  int64_t vocabulary = 0;       ///< Ids from here on are never picked. 0 for none such.

  bool is_greedy() const { return temperature < 1e-6F || top_k == 1 || top_p == 0; }
  bool operator==(const Sampling&) const = default;
};

/// A number between 0 and 1 that depends on these two alone, so that batching, running ahead and
/// saving a state leave a sequence's draws as they are.
float draw_for(uint64_t seed, uint64_t position);

/// Picks a token for each row of `logits` [vocabulary, slots] with `draws` [1, slots], and adds it
/// to `counts` if there are penalties. Returns i32 [1, slots].
ValueId sample(Composer& graph, const Sampling& sampling, ValueId logits, ValueId counts,
               ValueId draws);

}  // namespace outboard::rwkv
