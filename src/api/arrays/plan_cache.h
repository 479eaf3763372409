#pragma once

#include <vector>

#include "runtime/workspace.h"

namespace outboard::arrays {

/// The plans of recent graphs. A loop gets the same few ranges from the pool each time round, so
/// its graphs come again exactly.
class PlanCache {
 public:
  explicit PlanCache(Workspace& workspace) : workspace_(workspace) {}

  PlanId plan_for(const Graph& graph);
  /// For a buffer that is being freed, which drops its plans.
  void forget(BufferId buffer);
  void clear();

 private:
  struct Entry {
    uint64_t hash;
    uint64_t last_use;
    PlanId plan;
    Graph graph;
  };

  void make_room_for(const Graph& graph);

  Workspace& workspace_;
  std::vector<Entry> entries_;
  uint64_t uses_ = 0;
};

}  // namespace outboard::arrays
