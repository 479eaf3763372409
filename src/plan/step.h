#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace outboard {

inline constexpr int kUnfused = -1;
inline constexpr int kNotChained = -1;

/// Operations that a device runs as one:
///
///            ┌─ branch ─┐
///     head ──┼─ branch ─┴─ join
///            └─ branch
///
/// Head and branches are chains, in which each member reads the result of the one before. Without
/// a head the branches are merely independent. Results passed inside a step are never stored.
///
/// A traced step is one branch whose members may read any of those before them.
template <typename Member>
struct BasicStep {
  int pattern = kUnfused;  ///< Pattern::id. An unfused step is one branch of one member.
  std::vector<Member> head;
  std::vector<std::vector<Member>> branches;
  std::optional<Member> join;  ///< Reads the results of two branches as inputs 0 and 1.

  /// In an order in which they could run.
  template <typename Visitor>
  void for_each_member(const Visitor& visit) const {
    for (const Member& member : head) visit(member);
    for (const auto& branch : branches) {
      for (const Member& member : branch) visit(member);
    }
    if (join) visit(*join);
  }
};

struct StepNode {
  uint32_t index;  ///< Into Graph::nodes.
  /// The input that comes from the member before; for a join, from the first branch.
  int chained_input = kNotChained;
  int role = 0;              ///< In a traced step, the pattern's own name for this member.
  bool also_stored = false;  ///< In a traced step, although it is not the last.
};

using Step = BasicStep<StepNode>;

}  // namespace outboard
