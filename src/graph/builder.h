#pragma once

#include <initializer_list>

#include "graph/graph.h"

namespace outboard {

/// Writes a graph node by node, and checks each shape rule at once.
///
///     GraphBuilder builder;
///     const ValueId x = builder.view(buffer, 0, Layout::dense(Type::f32, {4096, 1, 1, 1}));
///     const ValueId normal = builder.apply(Op::rms_norm, {x},
///     Parameters::of(NormParameters{1e-5})); builder.apply_into(x, Op::add, {x, normal});
///     workspace.run(workspace.prepare(builder.finish()));
class GraphBuilder {
 public:
  ValueId view(BufferId buffer, uint64_t offset, const Layout& layout);
  ValueId temporary(Type type, const Shape& shape) { return graph_.add_temporary(type, shape); }
  /// Another view of the storage under `base`, starting `offset` bytes after it.
  ValueId subview(ValueId base, uint64_t offset, const Layout& layout);
  /// `value` must be dense.
  ValueId reshape(ValueId value, const Shape& shape);
  /// Dimension i of the result is dimension axes[i] of `value`.
  ValueId permute(ValueId value, const std::array<int, kRank>& axes);

  /// Adds a node whose result is a new temporary. Pass kNoValue to leave out an optional input.
  ValueId apply(Op op, std::initializer_list<ValueId> inputs, const Parameters& parameters = {},
                Type type = Type::f32);
  /// Adds a node that writes to `output`, and returns `output`.
  ValueId apply_into(ValueId output, Op op, std::initializer_list<ValueId> inputs,
                     const Parameters& parameters = {});

  Layout layout(ValueId value) const { return graph_.values.at(value).layout; }
  /// Leaves the builder empty.
  Graph finish();

 private:
  Node make_node(Op op, std::initializer_list<ValueId> inputs, const Parameters& parameters) const;
  ValueId append(Node node, ValueId output);

  Graph graph_;
};

}  // namespace outboard
