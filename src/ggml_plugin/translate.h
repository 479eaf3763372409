// A ggml graph in Outboard's terms.
#pragma once

#include <vector>

#include "ggml_plugin/operations.h"
#include "graph/graph.h"

namespace outboard::plugin {

struct Translation {
  Graph graph;
  /// The tensors that the graph reads and does not compute. Each is a node, or is pointed to by a
  /// node or by a tensor before it here.
  std::vector<const ggml::Tensor*> sources;
};

/// Throws if a node has no operation, or a tensor lies in no buffer of type `buffer_type`.
Translation translate(std::span<const ggml::Tensor* const> nodes, const Host& host,
                      const Vocabulary& vocabulary, const void* buffer_type);

}  // namespace outboard::plugin
