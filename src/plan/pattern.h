// How a device tells the planner what it can fuse.
#pragma once

#include <vector>

#include "plan/step.h"

namespace outboard {

/// A node that the planner could add to a step without changing the graph's meaning.
struct Candidate {
  const Graph& graph;
  const Step& step;  ///< So far. The chain that would grow is the last branch, or else the head.
  const Node& node;
  int chained_input;

  const Value& input(int index) const { return graph.input(node, index); }
  const Value& output() const { return graph.output(node); }
  const Node& node_of(const StepNode& member) const { return graph.nodes[member.index]; }
  const std::vector<StepNode>& chain() const {
    return step.branches.empty() ? step.head : step.branches.back();
  }
};

/// Whether the device's kernel can take this node: its operation, types, shapes and alignment.
using Accepts = bool (*)(const Candidate&);

/// One position in a chain.
struct Stage {
  Accepts accepts;
  bool required = false;  ///< Only for the first stage; otherwise a stage may be passed over.
  int repeats = 1;        ///< At most.
};

class Trace;

/// The steps that one kernel can run. The head and the join are always optional.
struct Pattern {
  int id;  ///< The device's own name for it.
  std::vector<Stage> head;
  std::vector<Stage> branch;
  size_t max_branches = 1;
  Accepts join = nullptr;
  void (*trace)(Trace&) = nullptr;  ///< In place of all the stages; see trace.h.
};

}  // namespace outboard
