#pragma once

#include <map>
#include <vector>

#include "runtime/workspace.h"

namespace outboard::plugin {

/// Where a graph goes on on another back end, ggml fetches that one's inputs one by one and waits
/// for each. This learns which reads follow a plan, and next time waits once for them all.
class ReadAhead {
 public:
  /// The plan has been queued.
  void ran(PlanId plan);
  /// Memory may have changed, so what was fetched no longer holds.
  void discard() { fetched_.clear(); }
  /// A buffer is gone, which the regions learnt may lie in.
  void forget() { *this = {}; }

  /// For a read that its caller waits for. False if it is the caller's to make after all.
  bool read(Region from, std::span<std::byte> bytes, Workspace& workspace);

 private:
  struct Piece {
    Region region;
    std::vector<std::byte> bytes;
  };

  void fetch(std::span<const Region> regions, Workspace& workspace);

  std::map<PlanId, std::vector<Region>> learnt_;
  PlanId plan_ = 0;
  std::vector<Region> reads_;  // Since `plan_` ran.
  std::vector<Piece> fetched_;
};

}  // namespace outboard::plugin
