// RWKV-X's attention as nodes of a graph. A token sees the unfinished last chunk of the cache, and
// the complete chunks whose mean keys best match its query. The choice becomes a mask, and
// attention's kernels skip what is masked.
#pragma once

#include "models/rwkv/attention_cache.h"
#include "models/rwkv/composer.h"

namespace outboard::rwkv {

class SparseAttention {
 public:
  /// For one pass of `tokens` in each of `slots`.
  SparseAttention(Composer& graph, const AttentionCache& cache, const AttentionShape& shape,
                  int64_t tokens, int64_t slots);

  /// Caches the keys and values, and attends. All are [width, tokens * slots].
  ValueId attend(int64_t block, ValueId queries, ValueId keys, ValueId values);

 private:
  void shrink(int64_t block, int64_t slot, ValueId query);
  ValueId chosen_mask(int64_t block, ValueId queries);

  Composer& graph_;
  const AttentionCache& cache_;
  const AttentionShape& shape_;
  int64_t tokens_;
  int64_t slots_;
  int64_t cells_;
  ValueId positions_;
  ValueId causal_mask_;
};

/// Computes the mean key of the first `chunks` chunks, in every block and slot.
Graph chunk_means_graph(const AttentionCache& cache, int64_t chunks);

}  // namespace outboard::rwkv
