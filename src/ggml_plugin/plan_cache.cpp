#include "ggml_plugin/plan_cache.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace outboard::plugin {
namespace {

// About a hundred graphs of an 8B model. Both ends keep a copy of each.
constexpr size_t kMaxCachedSize = kMaxPreparedValues / 4;

size_t size_of(const Graph& graph) {
  return graph.values.size() + graph.nodes.size() + graph.temporaries.size();
}

}  // namespace

Fingerprint::Fingerprint(const HostGraph& graph, std::span<const ggml::Tensor* const> sources)
    : uid_(graph.uid), node_count_(graph.nodes.size()) {
  if (uid_ != 0) return;
  snapshots_.reserve(graph.nodes.size() + sources.size());
  for (const auto tensors : {graph.nodes, sources}) {
    for (const ggml::Tensor* tensor : tensors) {
      auto& bytes = snapshots_.emplace_back(Snapshot{tensor}).bytes;
      std::memcpy(bytes.data(), tensor, bytes.size());
    }
  }
}

bool Fingerprint::matches(const HostGraph& graph) const {
  if (graph.uid != uid_ || graph.nodes.size() != node_count_) return false;
  if (uid_ != 0) return true;
  // In this order, a tensor is read only after one that points to it has proved it to be alive.
  return std::ranges::equal(graph.nodes, std::span(snapshots_).first(node_count_), {}, {},
                            &Snapshot::tensor) &&
         std::ranges::all_of(snapshots_, [](const Snapshot& snapshot) {
           return std::memcmp(snapshot.bytes.data(), static_cast<const void*>(snapshot.tensor),
                              snapshot.bytes.size()) == 0;
         });
}

std::optional<PlanId> PlanCache::recognise(const HostGraph& graph) {
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.fingerprint.matches(graph); });
  if (found == entries_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found);
  return found->plan;
}

PlanId PlanCache::find_or_prepare(const HostGraph& graph, Translation translation,
                                  Workspace& workspace) {
  // Graphs that differ do so within their first layer, so comparing is cheaper than hashing.
  const auto found = std::ranges::find(entries_, translation.graph, &Entry::graph);
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    make_room(size_of(translation.graph), workspace);
    const PlanId plan = workspace.prepare(translation.graph);
    entries_.push_front({std::move(translation.graph), plan});
  }
  entries_.front().fingerprint = Fingerprint(graph, translation.sources);
  return entries_.front().plan;
}

void PlanCache::forget(BufferId buffer) {
  entries_.remove_if([&](const Entry& entry) {
    return std::ranges::any_of(entry.graph.values, [&](const Value& value) {
      return value.storage == Storage::buffer && value.handle == buffer;
    });
  });
  // A new ggml buffer may get the freed one's address, which is all that a snapshot knows of it.
  for (Entry& entry : entries_) entry.fingerprint = {};
}

void PlanCache::make_room(size_t size, Workspace& workspace) {
  for (const Entry& entry : entries_) size += size_of(entry.graph);
  while (!entries_.empty() && (entries_.size() >= kMaxPlans || size > kMaxCachedSize)) {
    size -= size_of(entries_.back().graph);
    workspace.drop(entries_.back().plan);
    entries_.pop_back();
  }
}

}  // namespace outboard::plugin
