#include "graph/graph.h"

namespace outboard {

Signature Graph::signature(const Node& node) const {
  Signature result{node.op, node.parameters};
  for (int i = 0; i < kMaxInputs; ++i) {
    if (node.inputs[i] != kNoValue) result.inputs[i] = &input(node, i).layout;
  }
  if (node.output != kNoValue) result.output = &output(node).layout;
  return result;
}

ValueId Graph::add_value(const Value& value) {
  values.push_back(value);
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_temporary(Type type, const Shape& shape) {
  const Layout layout = Layout::dense(type, shape);
  temporaries.push_back(layout.span_bytes());
  return add_value({Storage::temporary, static_cast<uint32_t>(temporaries.size() - 1), 0, layout});
}

bool overlaps(const Value& first, const Value& second) {
  if (first.storage != second.storage || first.handle != second.handle) return false;
  if (first.layout.empty() || second.layout.empty()) return false;
  return first.offset < second.offset + second.layout.span_bytes() &&
         second.offset < first.offset + first.layout.span_bytes();
}

bool same_elements(const Value& first, const Value& second) {
  if (first == second) return true;
  return first.storage == second.storage && first.handle == second.handle &&
         first.offset == second.offset && first.layout.type == second.layout.type &&
         first.layout.elements() == second.layout.elements() && first.layout.is_dense() &&
         second.layout.is_dense();
}

}  // namespace outboard
