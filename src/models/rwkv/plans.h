#pragma once

#include <algorithm>
#include <list>

#include "runtime/workspace.h"

namespace outboard::rwkv {

/// The plans that were used last, each found by what its graph was built from.
template <typename Key>
class Plans {
 public:
  explicit Plans(Workspace& workspace) : workspace_(workspace) {}

  template <typename Build>
  void run(const Key& key, const Build& build) {
    const auto found = std::ranges::find(plans_, key, &Entry::first);
    if (found != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, found);
    } else {
      if (plans_.size() == kKept) {
        workspace_.drop(plans_.back().second);
        plans_.pop_back();
      }
      plans_.emplace_front(key, workspace_.prepare(build()));
    }
    workspace_.run(plans_.front().second);
  }

 private:
  using Entry = std::pair<Key, PlanId>;
  static constexpr size_t kKept = 12;

  Workspace& workspace_;
  std::list<Entry> plans_;
};

}  // namespace outboard::rwkv
