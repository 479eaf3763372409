#include "plan/fuse.h"

#include <algorithm>
#include <bitset>
#include <utility>

#include "plan/trace.h"

namespace outboard {
namespace {

// How far a node may move up. It keeps planning linear, and is more than a transformer layer.
constexpr uint32_t kWindow = 48;

struct Reader {
  uint32_t node;
  int input;
};

struct TemporaryUses {
  int writers = 0;
  std::vector<Reader> readers;
};

size_t member_count(const Step& step) {
  size_t count = 0;
  step.for_each_member([&](const StepNode&) { ++count; });
  return count;
}

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph), uses_(graph.temporaries.size()), done_(graph.nodes.size()) {
    for (uint32_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      for (int input = 0; input < kMaxInputs; ++input) {
        if (node.inputs[input] == kNoValue) continue;
        const Value& value = graph.input(node, input);
        if (value.storage == Storage::temporary)
          uses_[value.handle].readers.push_back({index, input});
      }
      const Value& result = graph.output(node);
      if (result.storage == Storage::temporary) ++uses_[result.handle].writers;
    }
  }

  std::vector<Step> run(std::span<const Pattern> patterns) {
    std::vector<Step> steps;
    for (first_ = 0; first_ < graph_.nodes.size(); ++first_) {
      if (done_[first_]) continue;
      Step best{.branches = {{{first_}}}};
      size_t covered = 0;
      for (const Pattern& pattern : patterns) {
        if (match(pattern) && member_count(step_) > covered) {
          covered = member_count(step_);
          best = std::move(step_);
        }
      }
      best.for_each_member([&](const StepNode& member) { done_[member.index] = true; });
      steps.push_back(std::move(best));
    }
    return steps;
  }

 private:
  using Members = std::span<const Trace::Member>;
  using NodeSet = std::bitset<kWindow>;  // Counted from first_.

  uint32_t window_end() const { return std::min<size_t>(first_ + kWindow, graph_.nodes.size()); }

  bool match(const Pattern& pattern) {
    if (pattern.trace != nullptr) return match_traced(pattern);
    if (!match_with_head(pattern) && !match_without_head(pattern)) return false;
    if (pattern.join != nullptr && step_.branches.size() == 2) add_join(pattern.join);
    return true;
  }

  // The head's result is not stored, so every reader of it must become a branch.
  bool match_with_head(const Pattern& pattern) {
    step_ = {.pattern = pattern.id};
    if (!grow_chain(step_.head, pattern.head, {first_})) return false;
    const auto readers = private_readers(step_.head.back());
    if (readers.empty() || readers.size() > pattern.max_branches) return false;
    return std::ranges::all_of(readers, [&](const Reader& reader) {
      return add_branch(pattern, {reader.node, reader.input});
    });
  }

  bool match_without_head(const Pattern& pattern) {
    step_ = {.pattern = pattern.id};
    if (!add_branch(pattern, {first_})) return false;
    for (uint32_t index = first_ + 1; index < window_end(); ++index) {
      if (step_.branches.size() == pattern.max_branches) break;
      add_branch(pattern, {index});
    }
    return true;
  }

  bool add_branch(const Pattern& pattern, StepNode start) {
    if (grow_chain(step_.branches.emplace_back(), pattern.branch, start)) return true;
    step_.branches.pop_back();
    return false;
  }

  bool grow_chain(std::vector<StepNode>& chain, std::span<const Stage> stages, StepNode next) {
    for (const Stage& stage : stages) {
      for (int repeat = 0; repeat < stage.repeats && admits(stage.accepts, next); ++repeat) {
        chain.push_back(next);
        const auto readers = private_readers(next);
        if (readers.size() != 1) return true;
        next = {readers[0].node, readers[0].input};
      }
      if (stage.required && chain.empty()) return false;
    }
    return !chain.empty();
  }

  void add_join(Accepts accepts) {
    const auto left = private_readers(step_.branches[0].back());
    const auto right = private_readers(step_.branches[1].back());
    if (left.size() != 1 || right.size() != 1 || left[0].node != right[0].node) return;
    const StepNode join{left[0].node, left[0].input};
    if (admits(accepts, join, right[0].input)) step_.join = join;
  }

  // The readers of a result that need not be stored if they all join its step; else none.
  std::span<const Reader> private_readers(const StepNode& member) const {
    const Value& result = graph_.output(graph_.nodes[member.index]);
    if (result.storage != Storage::temporary || result.layout.type != Type::f32) return {};
    const TemporaryUses& uses = uses_[result.handle];
    if (uses.writers != 1 || uses.readers.size() > kWindow) return {};
    const bool whole = std::ranges::all_of(uses.readers, [&](const Reader& reader) {
      return same_elements(result, graph_.input(graph_.nodes[reader.node], reader.input));
    });
    return whole ? uses.readers : std::span<const Reader>();
  }

  bool admits(Accepts accepts, StepNode candidate, int second_chained_input = kNotChained) const {
    if (candidate.index >= first_ + kWindow || done_[candidate.index]) return false;
    const Node& node = graph_.nodes[candidate.index];
    if (!accepts({graph_, step_, node, candidate.chained_input})) return false;

    // With its chained inputs aside, the node must be independent of all that it passes or joins.
    Node rest = node;
    for (const int input : {candidate.chained_input, second_chained_input}) {
      if (input != kNotChained) rest.inputs[input] = kNoValue;
    }
    bool independent = true;
    step_.for_each_member([&](const StepNode& member) {
      independent = independent && !conflict(graph_.nodes[member.index], rest);
    });
    for (uint32_t index = first_; independent && index < candidate.index; ++index) {
      independent = done_[index] || !conflict(graph_.nodes[index], rest);
    }
    return independent;
  }

  bool match_traced(const Pattern& pattern) {
    Trace trace(graph_, done_, first_, window_end());
    pattern.trace(trace);
    for (Members members = trace.members(); !members.empty();
         members = members.first(members.size() - 1)) {
      step_ = {.pattern = pattern.id};
      if (members.back().may_end && add_traced(members)) return true;
    }
    return false;
  }

  bool add_traced(Members members) {
    NodeSet inside;
    for (const Trace::Member& member : members) inside.set(member.index - first_);
    std::vector<StepNode>& branch = step_.branches.emplace_back();
    for (const Trace::Member& member : members) {
      const Node& node = graph_.nodes[member.index];
      const bool last = &member == &members.back();
      const bool stored =
          last || member.must_store || !stays_inside(graph_.output(node), members, inside);
      if (stored && !last && !member.may_store) return false;
      for (uint32_t index = first_; index < member.index; ++index) {
        if (!done_[index] && !inside[index - first_] && conflict(graph_.nodes[index], node))
          return false;
      }
      if (stored && count_writers(members, graph_.output(node)) > 1) return false;
      for (int input = 0; input < kMaxInputs; ++input) {
        const bool outer =
            node.inputs[input] != kNoValue && (member.inner_inputs >> input & 1) == 0;
        const int harmless = input == 0 && is_replaced(members, node) ? 1 : 0;
        if (outer && count_writers(members, graph_.input(node, input)) > harmless) return false;
      }
      branch.push_back({member.index, kNotChained, member.role, stored});
    }
    return true;
  }

  bool is_replaced(Members members, const Node& reader) const {
    return std::ranges::any_of(members, [&](const Trace::Member& member) {
      return member.replaced_reader == &reader &&
             same_view(graph_.output(graph_.nodes[member.index]), graph_.input(reader, 0));
    });
  }

  // A temporary counts as a whole, since it is stored as a whole or not at all.
  int count_writers(Members members, const Value& value) const {
    return static_cast<int>(std::ranges::count_if(members, [&](const Trace::Member& member) {
      const Value& result = graph_.output(graph_.nodes[member.index]);
      return value.storage == Storage::temporary
                 ? result.storage == Storage::temporary && result.handle == value.handle
                 : overlaps(result, value);
    }));
  }

  bool stays_inside(const Value& result, Members members, const NodeSet& inside) const {
    if (result.storage != Storage::temporary) return false;
    const TemporaryUses& uses = uses_[result.handle];
    return uses.writers == count_writers(members, result) &&
           std::ranges::all_of(uses.readers, [&](const Reader& reader) {
             return reader.node >= first_ && reader.node < window_end() &&
                    inside[reader.node - first_];
           });
  }

  bool reads(const Node& node, const Value& value) const {
    return std::ranges::any_of(node.inputs, [&](ValueId id) {
      return id != kNoValue && overlaps(graph_.values[id], value);
    });
  }

  bool conflict(const Node& first, const Node& second) const {
    return reads(second, graph_.output(first)) || reads(first, graph_.output(second)) ||
           overlaps(graph_.output(first), graph_.output(second));
  }

  const Graph& graph_;
  std::vector<TemporaryUses> uses_;
  std::vector<bool> done_;
  uint32_t first_ = 0;  // The earliest node that is in no step yet.
  Step step_;           // The match being tried.
};

}  // namespace

std::vector<Step> fuse(const Graph& graph, std::span<const Pattern> patterns) {
  return Fuser(graph).run(patterns);
}

}  // namespace outboard
