#include "graph/validate.h"

#include <algorithm>
#include <utility>

#include "base/checked.h"

namespace outboard {
namespace {

void check_layout(const Layout& layout) {
  const TypeInfo& info = type_info(layout.type);
  int64_t rows = 1;
  for (int axis = 0; axis < kRank; ++axis) {
    const int64_t extent = layout.shape[axis];
    const int64_t stride = layout.strides[axis];
    require(extent >= 0 && extent <= kMaxExtent, "an extent of {} is out of range", extent);
    require(stride >= 0 && std::cmp_less_equal(stride, kMaxStorageBytes) &&
                stride % info.alignment == 0,
            "a stride of {} is out of range or misaligned for {}", stride, info.name);
    if (axis > 0) rows = checked_multiply(rows, std::max<int64_t>(extent, 1));
  }
  require(rows <= kMaxExtent, "{} rows are too many", rows);
  require(layout.shape[0] % info.block_elements == 0 &&
              (!is_quantised(layout.type) || layout.has_dense_rows()),
          "a row of {} {} elements is not a run of whole blocks of {}", layout.shape[0], info.name,
          info.block_elements);
}

// Threads that wrote to one address would race.
void check_distinct_elements(const Layout& layout) {
  if (layout.empty()) return;
  const TypeInfo& info = type_info(layout.type);
  std::array<std::pair<int64_t, int64_t>, kRank> axes;
  for (int axis = 0; axis < kRank; ++axis) axes[axis] = {layout.strides[axis], layout.shape[axis]};
  axes[0].second /= info.block_elements;
  std::ranges::sort(axes);
  int64_t covered = info.block_bytes;
  for (const auto& [stride, extent] : axes) {
    require(extent == 1 || stride >= covered, "the result's elements overlap each other");
    covered = checked_add(covered, checked_multiply(stride, extent - 1));
  }
}

uint64_t storage_size(const Graph& graph, const Value& value, const BufferSizes& buffer_size) {
  if (value.storage == Storage::buffer) return buffer_size(value.handle);
  require(value.storage == Storage::temporary, "unknown storage {}",
          static_cast<int>(value.storage));
  require(value.handle < graph.temporaries.size(), "no temporary {}", value.handle);
  return graph.temporaries[value.handle];
}

void check_value(const Value& value, uint64_t size) {
  const Layout& layout = value.layout;
  check_layout(layout);
  require(value.offset % type_info(layout.type).alignment == 0, "offset {} is misaligned for {}",
          value.offset, type_info(layout.type).name);
  const auto end = checked_add<uint64_t>(value.offset, layout.span_bytes());
  require(end <= size, "the view spans bytes {} to {}, outside its {} of {} bytes", value.offset,
          end, value.storage == Storage::buffer ? "buffer" : "temporary", size);
  // Strides of zero could otherwise ask for unbounded work on a few bytes.
  require(std::cmp_less_equal(checked_multiply(layout.row_bytes(), layout.rows()), size),
          "the view has more elements than its storage could hold");
}

void check_node(const Graph& graph, const Node& node, std::vector<bool>& written) {
  for (const ValueId id : node.inputs) {
    if (id == kNoValue) continue;
    require(id < graph.values.size(), "no value {}", id);
    const Value& input = graph.values[id];
    require(input.storage != Storage::temporary || written[input.handle] || input.layout.empty(),
            "temporary {} is read before it is written", input.handle);
  }
  require(node.output < graph.values.size(), "no value {} for the result", node.output);
  check_signature(graph.signature(node));
  const Value& output = graph.output(node);
  check_distinct_elements(output.layout);
  if (output.storage == Storage::temporary) written[output.handle] = true;
}

}  // namespace

void validate(const Graph& graph, const BufferSizes& buffer_size) {
  require(graph.nodes.size() <= kMaxNodes, "a graph has at most {} nodes, not {}", kMaxNodes,
          graph.nodes.size());
  require(std::max(graph.values.size(), graph.temporaries.size()) <= kMaxValues,
          "a graph has at most {} values and as many temporaries", kMaxValues);
  for (const uint64_t size : graph.temporaries) {
    require(size <= kMaxStorageBytes, "a temporary of {} bytes is too large", size);
  }
  for (size_t index = 0; index < graph.values.size(); ++index) {
    try {
      check_value(graph.values[index], storage_size(graph, graph.values[index], buffer_size));
    } catch (const Error& error) {
      fail(error.code(), "value {}: {}", index, error.what());
    }
  }
  std::vector<bool> written(graph.temporaries.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    std::string_view name = "?";
    try {
      name = op_info(graph.nodes[index].op).name;
      check_node(graph, graph.nodes[index], written);
    } catch (const Error& error) {
      fail(error.code(), "node {} ({}): {}", index, name, error.what());
    }
  }
}

void validate(const Signature& signature) {
  for (const Layout* input : signature.inputs) {
    if (input != nullptr) check_layout(*input);
  }
  if (signature.output != nullptr) {
    check_layout(*signature.output);
    check_distinct_elements(*signature.output);
  }
  check_signature(signature);
}

}  // namespace outboard
