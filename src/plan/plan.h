#pragma once

#include <functional>
#include <span>
#include <vector>

#include "plan/pattern.h"
#include "plan/place.h"
#include "tensor/tensor.h"

namespace outboard {

/// A graph made ready for one kind of device. It holds no addresses.
struct Plan {
  /// The caller's graph, less nodes with nothing to do. A node's output overlaps none of its
  /// inputs, except as the very same view under an in-place operation.
  Graph graph;
  std::vector<Step> steps;
  Placement scratch;
};

/// `graph` must be valid. Without patterns, every node is a step of its own.
Plan make_plan(Graph graph, std::span<const Pattern> patterns);

/// A node with its addresses. Tensors that are passed inside a step have a layout and no data.
struct Call {
  Op op{};
  Parameters parameters;
  std::array<Tensor, kMaxInputs> inputs{};
  Tensor output;
  int chained_input = kNotChained;
  int role = 0;

  /// Of two inputs, the one that does not come from the member before.
  const Tensor& other_input() const { return inputs[chained_input == 1 ? 0 : 1]; }
};

using BoundStep = BasicStep<Call>;

/// `locate` gives the address of each value that is not a temporary.
std::vector<BoundStep> bind_steps(const Plan& plan, std::byte* scratch,
                                  const std::function<std::byte*(const Value&)>& locate);

}  // namespace outboard
