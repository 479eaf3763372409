// Each `removed` is declared before the lock, so that it is destroyed after the lock has gone.
#include "server/matmul/weight_cache.h"

namespace outboard::matmul {
namespace {

// All of them may be one client's, whose workspace needs a few more buffers for a request.
constexpr size_t kMaxWeights = kMaxBuffers - 16;

}  // namespace

SharedWeights WeightCache::find(Key key, const Layout& layout) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  if (found == by_key_.end() || found->second->weights->layout != layout) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->weights;
}

uint64_t WeightCache::keep(Key key, SharedWeights weights) {
  forget(key);
  const uint64_t bytes = weights->layout.span_bytes();
  if (bytes > limit_bytes_) return 0;
  Entries removed;
  const std::lock_guard lock(mutex_);
  while (bytes > limit_bytes_ - bytes_ || entries_.size() == kMaxWeights) {
    move_out(entries_.begin(), removed);
  }
  by_key_[key] = entries_.insert(entries_.end(), {key, std::move(weights)});
  bytes_ += bytes;
  return removed.size();
}

bool WeightCache::evict_oldest() {
  Entries removed;
  const std::lock_guard lock(mutex_);
  if (entries_.empty()) return false;
  move_out(entries_.begin(), removed);
  return true;
}

Report WeightCache::report() const {
  const std::lock_guard lock(mutex_);
  return {{}, entries_.size(), bytes_, limit_bytes_};
}

void WeightCache::forget_range(Key first, Key last) {
  Entries removed;
  const std::lock_guard lock(mutex_);
  for (auto it = by_key_.lower_bound(first); it != by_key_.end() && it->first <= last;) {
    move_out((it++)->second, removed);
  }
}

void WeightCache::move_out(Entries::iterator entry, Entries& removed) {
  bytes_ -= entry->weights->layout.span_bytes();
  by_key_.erase(entry->key);
  removed.splice(removed.end(), entries_, entry);
}

}  // namespace outboard::matmul
