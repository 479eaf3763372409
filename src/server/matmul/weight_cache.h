#pragma once

#include <list>
#include <map>
#include <mutex>

#include "server/matmul/counters.h"
#include "server/matmul/multiplier.h"

namespace outboard::matmul {

/// The weights of all clients under one size, evicted least recently used first. Safe to use from
/// many threads. Weights are freed outside its lock, since that waits for their device.
class WeightCache {
 public:
  /// A client's number, and the key that the client chose.
  using Key = std::pair<uint64_t, uint64_t>;

  explicit WeightCache(uint64_t limit_bytes) : limit_bytes_(limit_bytes) {}

  /// Null unless the key is held with this layout. Counts as a use.
  SharedWeights find(Key key, const Layout& layout);
  /// Returns how many others had to go. Weights larger than the whole cache are not kept.
  uint64_t keep(Key key, SharedWeights weights);
  /// False if there was nothing to evict.
  bool evict_oldest();
  void forget(Key key) { forget_range(key, key); }
  void forget_client(uint64_t client) { forget_range({client, 0}, {client, UINT64_MAX}); }

  /// With no counters.
  Report report() const;

 private:
  struct Entry {
    Key key;
    SharedWeights weights;
  };
  using Entries = std::list<Entry>;

  void forget_range(Key first, Key last);
  void move_out(Entries::iterator entry, Entries& removed);

  const uint64_t limit_bytes_;
  mutable std::mutex mutex_;
  Entries entries_;  // Oldest first.
  std::map<Key, Entries::iterator> by_key_;
  uint64_t bytes_ = 0;
};

}  // namespace outboard::matmul
