// The graph that takes every slot past its next tokens.
#pragma once

#include "models/rwkv/attention_cache.h"
#include "models/rwkv/records.h"

namespace outboard::rwkv {

struct Pass {
  int64_t tokens = 1;  ///< For each slot.
  Region ids;          ///< i32 [tokens, slots]
  /// If it is a buffer, it receives [vocabulary, tokens]. The records get the last logits anyway.
  BufferId all_logits = 0;
  AttentionShape attention;
};

Graph forward_graph(const Model& model, const Records& records, const AttentionCache& cache,
                    const Pass& pass);

}  // namespace outboard::rwkv
