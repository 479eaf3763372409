#pragma once

#include <list>
#include <optional>

#include "ggml_plugin/translate.h"
#include "runtime/workspace.h"

namespace outboard::plugin {

/// A ggml graph as its host hands it over.
struct HostGraph {
  uint64_t uid;  ///< 0 for none.
  std::span<const ggml::Tensor* const> nodes;
};

/// Tells whether a ggml graph is one seen before, without translating it: by its uid, or else by
/// the bytes of every tensor that the translation depended on.
class Fingerprint {
 public:
  Fingerprint() = default;  ///< Matches nothing.
  Fingerprint(const HostGraph& graph, std::span<const ggml::Tensor* const> sources);
  bool matches(const HostGraph& graph) const;

 private:
  struct Snapshot {
    const ggml::Tensor* tensor;
    std::array<std::byte, offsetof(ggml::Tensor, name)> bytes;
  };

  uint64_t uid_ = 0;
  size_t node_count_ = SIZE_MAX;
  std::vector<Snapshot> snapshots_;  // The nodes, then their sources.
};

/// The plans prepared in one workspace. The least recently used are dropped to make room.
class PlanCache {
 public:
  /// The plan that this very graph had last time.
  std::optional<PlanId> recognise(const HostGraph& graph);
  /// The plan of any graph with the same translation, or else a new one.
  PlanId find_or_prepare(const HostGraph& graph, Translation translation, Workspace& workspace);
  /// The workspace drops the plans that use a buffer when it is freed.
  void forget(BufferId buffer);

 private:
  struct Entry {
    Graph graph;
    PlanId plan;
    Fingerprint fingerprint;
  };

  void make_room(size_t size, Workspace& workspace);

  std::list<Entry> entries_;  // The most recently used first.
};

}  // namespace outboard::plugin
