// The keys and values of RWKV-X's attention blocks, for several sequences. The host knows how many
// entries each has, and so when a chunk fills or a cache shrinks; which entries matter, only the
// device knows.
#pragma once

#include <vector>

#include "models/rwkv/model.h"

namespace outboard::rwkv {

/// Positions are compared as floats.
inline constexpr int64_t kMostEntries = 1 << 24;

struct AttentionSettings {
  int64_t chunk_size = 2048;
  int64_t chosen_chunks = 3;
  int64_t limit = 20000;  ///< A cache with more entries shrinks. 0 for never.
  int64_t shrunk = 16000;
  int64_t window = 2000;  ///< The newest entries, which shrinking keeps.

  /// Throws unless they fit together.
  void check() const;
  bool operator==(const AttentionSettings&) const = default;
};

/// All that a graph's attention depends on, besides its number of tokens.
struct AttentionShape {
  int64_t chunks = 0;              ///< In view. It doubles as caches grow.
  std::vector<int64_t> shrinking;  ///< Slots whose caches shrink first.

  bool operator==(const AttentionShape&) const = default;
};

class AttentionCache {
 public:
  /// Holds nothing for a model without attention. `most_tokens` is for all slots in one pass.
  AttentionCache(const Model& model, const AttentionSettings& settings, int64_t slots,
                 int64_t most_tokens);

  const AttentionSettings& settings() const { return settings_; }
  int64_t blocks() const { return blocks_; }
  int64_t entries(int64_t slot) const { return entries_[slot]; }
  /// Changes when the cache moves to a larger buffer, which drops the plans that use it.
  BufferId buffer() const { return buffer_.id(); }

  /// Tokens that every slot can take before one shrinks.
  int64_t tokens_before_shrinking() const;
  /// The most that one pass may take: it stays within a chunk, and shrinks only for a lone token.
  int64_t longest_pass() const;
  /// Makes room for so many tokens in each slot, and tells the device where they go.
  AttentionShape begin_pass(int64_t tokens);
  /// With few chunks in view, every token sees them all.
  bool chooses_among(int64_t chunks) const { return chunks > settings_.chosen_chunks + 1; }
  /// Whether the chunks' means must be computed before this pass. The caller then does so.
  bool take_stale_means(const AttentionShape& shape);
  void end_pass(int64_t tokens, const AttentionShape& shape);

  /// Cuts a slot short, or makes room for the caller to write its `regions`.
  void resize(int64_t slot, int64_t entries);
  /// A slot's keys and then its values, for each block.
  std::vector<Region> regions(int64_t slot) const;

  /// [width, capacity, slots]
  ValueId keys(GraphBuilder& graph, int64_t block) const { return table(graph, 2 * block); }
  ValueId values(GraphBuilder& graph, int64_t block) const { return table(graph, 2 * block + 1); }
  /// [width, chunks, slots]
  ValueId means(GraphBuilder& graph, int64_t block, int64_t chunks) const;
  /// i32 [tokens, 1, slots]: the entries that this pass writes.
  ValueId positions(GraphBuilder& graph, int64_t tokens) const;
  /// [chunks, 1, slots]: 0 for a complete chunk, infinity for the tail, and minus that after it.
  ValueId chunk_bias(GraphBuilder& graph, int64_t chunks) const;

 private:
  int64_t slots() const { return std::ssize(entries_); }
  bool is_due(int64_t entries) const { return settings_.limit > 0 && entries > settings_.limit; }
  int64_t chunks_for(int64_t entries) const;
  void reserve(int64_t chunks);
  ValueId table(GraphBuilder& graph, int64_t index) const;

  // The buffer holds the tables, the means, the positions and the bias, in that order.
  uint64_t slot_bytes(int64_t chunks) const { return chunks * settings_.chunk_size * entry_bytes_; }
  uint64_t means_offset(int64_t block) const;
  uint64_t positions_offset() const { return means_offset(blocks_); }
  uint64_t bias_offset() const { return positions_offset() + most_tokens_ * sizeof(int32_t); }

  const Model& model_;
  AttentionSettings settings_;
  int64_t blocks_;
  int64_t most_tokens_;
  uint64_t entry_bytes_;
  std::vector<int64_t> entries_;
  int64_t capacity_ = 0;  // In chunks.
  bool stale_means_ = false;
  OwnedBuffer buffer_;
};

}  // namespace outboard::rwkv
