#pragma once

#include <cstdint>
#include <vector>

#include "graph/op.h"
#include "graph/op_table.h"
#include "tensor/layout.h"

namespace outboard {

/// Names a buffer within its workspace; never 0, and never used twice.
using BufferId = uint32_t;
/// Index into Graph::values.
using ValueId = uint32_t;
inline constexpr ValueId kNoValue = UINT32_MAX;

/// The numbers cross the wire.
enum class Storage : uint8_t {
  buffer = 0,     ///< `handle` is a BufferId.
  temporary = 1,  ///< `handle` indexes Graph::temporaries. The planner may never store it.
  /// A weight that the runtime has repacked for its device, found by buffer and offset. Only the
  /// runtime makes these, after validation.
  packed_weight = 2,
};

/// A view of some storage.
struct Value {
  Storage storage = Storage::buffer;
  uint32_t handle = 0;
  uint64_t offset = 0;
  Layout layout;

  bool operator==(const Value&) const = default;
};

using Inputs = std::array<ValueId, kMaxInputs>;
inline constexpr Inputs kNoInputs = [] {
  Inputs none{};
  none.fill(kNoValue);
  return none;
}();

/// Reads all its inputs, then writes its output, whatever bytes they share.
struct Node {
  Op op{};
  Inputs inputs = kNoInputs;
  ValueId output = kNoValue;
  Parameters parameters;

  bool operator==(const Node&) const = default;
};

/// Nodes take effect as if run one after another.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<uint64_t> temporaries;  ///< The size of each, in bytes.

  const Value& input(const Node& node, int index) const { return values[node.inputs[index]]; }
  const Value& output(const Node& node) const { return values[node.output]; }
  Signature signature(const Node& node) const;

  ValueId add_value(const Value& value);
  /// A new temporary, and a dense view of all of it.
  ValueId add_temporary(Type type, const Shape& shape);

  bool operator==(const Graph&) const = default;
};

/// Whether the byte ranges that two views span have a byte in common.
bool overlaps(const Value& first, const Value& second);
/// Whether two views list the same elements in the same order, perhaps in different shapes.
bool same_elements(const Value& first, const Value& second);

}  // namespace outboard
