#include "graph/builder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace outboard {

ValueId GraphBuilder::view(BufferId buffer, uint64_t offset, const Layout& layout) {
  return graph_.add_value({Storage::buffer, buffer, offset, layout});
}

ValueId GraphBuilder::subview(ValueId base, uint64_t offset, const Layout& layout) {
  Value value = graph_.values.at(base);
  value.offset += offset;
  value.layout = layout;
  return graph_.add_value(value);
}

ValueId GraphBuilder::reshape(ValueId value, const Shape& shape) {
  const Layout before = layout(value);
  const Layout after = Layout::dense(before.type, shape);
  require(before.is_dense() && before.elements() == after.elements(), "cannot reshape {} to {}",
          to_string(before), to_string(shape));
  return subview(value, 0, after);
}

ValueId GraphBuilder::permute(ValueId value, const std::array<int, kRank>& axes) {
  require(std::ranges::is_permutation(axes, std::array{0, 1, 2, 3}),
          "axes must be 0 to 3, once each");
  const Layout before = layout(value);
  Layout after = before;
  for (int axis = 0; axis < kRank; ++axis) {
    after.shape[axis] = before.shape[axes[axis]];
    after.strides[axis] = before.strides[axes[axis]];
  }
  return subview(value, 0, after);
}

ValueId GraphBuilder::apply(Op op, std::initializer_list<ValueId> inputs,
                            const Parameters& parameters, Type type) {
  const Node node = make_node(op, inputs, parameters);
  return append(node, graph_.add_temporary(type, check_signature(graph_.signature(node))));
}

ValueId GraphBuilder::apply_into(ValueId output, Op op, std::initializer_list<ValueId> inputs,
                                 const Parameters& parameters) {
  require(output < graph_.values.size(), "no value {}", output);
  return append(make_node(op, inputs, parameters), output);
}

Graph GraphBuilder::finish() { return std::exchange(graph_, {}); }

Node GraphBuilder::make_node(Op op, std::initializer_list<ValueId> inputs,
                             const Parameters& parameters) const {
  require(inputs.size() <= kMaxInputs, "a node has at most {} inputs", kMaxInputs);
  for (const ValueId id : inputs) {
    require(id == kNoValue || id < graph_.values.size(), "no value {}", id);
  }
  Node node{.op = op, .parameters = parameters};
  std::ranges::copy(inputs, node.inputs.begin());
  return node;
}

ValueId GraphBuilder::append(Node node, ValueId output) {
  node.output = output;
  check_signature(graph_.signature(node));
  graph_.nodes.push_back(node);
  return output;
}

}  // namespace outboard
