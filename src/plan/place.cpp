#include "plan/place.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/portable.h"

namespace outboard {
namespace {

// Best fit among the gaps that earlier temporaries left, or else at the top.
class Arena {
 public:
  uint64_t take(uint64_t size) {
    const auto fit = by_size_.lower_bound({size, 0});
    if (fit == by_size_.end()) {
      top_ += size;
      peak_ = std::max(peak_, top_);
      return top_ - size;
    }
    const auto [gap_size, offset] = *fit;
    remove_gap(by_offset_.find(offset));
    if (gap_size > size) add_gap(offset + size, gap_size - size);
    return offset;
  }

  void give_back(uint64_t offset, uint64_t size) {
    if (const auto next = by_offset_.find(offset + size); next != by_offset_.end()) {
      size += remove_gap(next);
    }
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      --before;
      if (before->first + before->second == offset) {
        offset = before->first;
        size += remove_gap(before);
      }
    }
    if (offset + size == top_) {
      top_ = offset;
    } else {
      add_gap(offset, size);
    }
  }

  uint64_t peak() const { return peak_; }

 private:
  using Gaps = std::map<uint64_t, uint64_t>;

  void add_gap(uint64_t offset, uint64_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  uint64_t remove_gap(Gaps::iterator gap) {
    const uint64_t size = gap->second;
    by_size_.erase({size, gap->first});
    by_offset_.erase(gap);
    return size;
  }

  Gaps by_offset_;
  std::set<std::pair<uint64_t, uint64_t>> by_size_;
  uint64_t top_ = 0;
  uint64_t peak_ = 0;
};

// Visits each temporary that a step reads from or writes to memory.
template <typename Visitor>
void for_each_stored(const Graph& graph, const Step& step, const Visitor& visit) {
  std::vector<uint32_t> passed;
  const auto pass = [&](const StepNode& member) {
    if (!member.also_stored) passed.push_back(graph.output(graph.nodes[member.index]).handle);
  };
  std::ranges::for_each(step.head, pass);
  for (const auto& branch : step.branches) {
    std::for_each(branch.begin(), branch.end() - (step.join ? 0 : 1), pass);
  }
  const auto touch = [&](ValueId id) {
    if (id == kNoValue || graph.values[id].storage != Storage::temporary) return;
    const uint32_t temporary = graph.values[id].handle;
    if (std::ranges::find(passed, temporary) == passed.end()) visit(temporary);
  };
  step.for_each_member([&](const StepNode& member) {
    std::ranges::for_each(graph.nodes[member.index].inputs, touch);
    touch(graph.nodes[member.index].output);
  });
}

// For a lone in-place operation between two whole temporaries that lie alike: its input and output.
std::optional<std::pair<uint32_t, uint32_t>> in_place_pair(const Graph& graph, const Step& step) {
  const Node& node = graph.nodes[step.branches[0][0].index];
  if (step.pattern != kUnfused || !op_info(node.op).in_place()) return std::nullopt;
  const Value& from = graph.input(node, 0);
  const Value& to = graph.output(node);
  const bool alike = from.storage == Storage::temporary && to.storage == Storage::temporary &&
                     from.offset == to.offset && from.layout == to.layout &&
                     graph.temporaries[from.handle] == graph.temporaries[to.handle];
  return alike ? std::optional(std::pair(from.handle, to.handle)) : std::nullopt;
}

}  // namespace

Placement place(const Graph& graph, std::span<const Step> steps) {
  std::vector<int> uses_left(graph.temporaries.size());
  for (const Step& step : steps) {
    for_each_stored(graph, step, [&](uint32_t temporary) { ++uses_left[temporary]; });
  }
  const auto size = [&](uint32_t temporary) {
    return round_up(std::max<uint64_t>(graph.temporaries[temporary], 1), kScratchAlignment);
  };
  Arena arena;
  std::vector<uint64_t> offsets(graph.temporaries.size(), kNeverStored);
  for (const Step& step : steps) {
    if (const auto pair = in_place_pair(graph, step); pair && uses_left[pair->first] == 1 &&
                                                      offsets[pair->first] != kNeverStored &&
                                                      offsets[pair->second] == kNeverStored) {
      offsets[pair->second] = offsets[pair->first];
      ++uses_left[pair->first];  // Its bytes now belong to the output, which gives them back.
    }
    for_each_stored(graph, step, [&](uint32_t temporary) {
      if (offsets[temporary] == kNeverStored) offsets[temporary] = arena.take(size(temporary));
    });
    for_each_stored(graph, step, [&](uint32_t temporary) {
      if (--uses_left[temporary] == 0) arena.give_back(offsets[temporary], size(temporary));
    });
  }
  return {std::move(offsets), arena.peak()};
}

}  // namespace outboard
