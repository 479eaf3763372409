#include "api/arrays/plan_cache.h"

#include <algorithm>
#include <utility>

namespace outboard::arrays {
namespace {

// Of what most often tells two graphs apart. Equal hashes are followed by a comparison.
uint64_t hash_of(const Graph& graph) {
  uint64_t hash = 0;
  const auto mix = [&](uint64_t word) { hash = (hash ^ word) * 0x9e3779b97f4a7c15U + 1; };
  for (const Value& value : graph.values) {
    mix(value.handle);
    mix(value.offset);
    mix(value.layout.elements());
  }
  for (const Node& node : graph.nodes) {
    mix(static_cast<uint64_t>(node.op));
    mix(node.parameters.words[0] + (uint64_t{node.parameters.words[1]} << 32));
  }
  return hash;
}

size_t prepared_size(const Graph& graph) {
  return graph.values.size() + graph.nodes.size() + graph.temporaries.size();
}

}  // namespace

PlanId PlanCache::plan_for(const Graph& graph) {
  const uint64_t hash = hash_of(graph);
  for (Entry& entry : entries_) {
    if (entry.hash != hash || entry.graph != graph) continue;
    entry.last_use = ++uses_;
    return entry.plan;
  }
  // A server would refuse only at the next wait, when other work has been built on the result.
  for (const Node& node : graph.nodes) {
    const std::string refusal = workspace_.device().refusal(graph.signature(node));
    if (!refusal.empty()) fail(ErrorCode::unsupported, "{}: {}", op_info(node.op).name, refusal);
  }
  make_room_for(graph);
  entries_.push_back({hash, ++uses_, workspace_.prepare(graph), graph});
  return entries_.back().plan;
}

void PlanCache::make_room_for(const Graph& graph) {
  size_t size = prepared_size(graph);
  for (const Entry& entry : entries_) size += prepared_size(entry.graph);
  while (!entries_.empty() && (entries_.size() >= kMaxPlans || size > kMaxPreparedValues)) {
    const auto oldest = std::ranges::min_element(entries_, {}, &Entry::last_use);
    workspace_.drop(oldest->plan);
    size -= prepared_size(oldest->graph);
    entries_.erase(oldest);
  }
}

void PlanCache::forget(BufferId buffer) {
  std::erase_if(entries_, [&](const Entry& entry) {
    return std::ranges::any_of(entry.graph.values, [&](const Value& value) {
      return value.storage == Storage::buffer && value.handle == buffer;
    });
  });
}

void PlanCache::clear() {
  for (const Entry& entry : std::exchange(entries_, {})) workspace_.drop(entry.plan);
}

}  // namespace outboard::arrays
