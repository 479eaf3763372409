// How a device finds steps whose nodes form no tree, such as the routing of tokens to experts.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <vector>

#include "plan/step.h"

namespace outboard {

/// What an input of a node must be. An empty link stands for anything from outside the step.
struct Link {
  const Node* node = nullptr;  ///< The member that wrote it; null if it comes from outside.
  std::optional<Value> view;
  bool shaped = true;

  explicit operator bool() const { return view.has_value(); }
  const Layout& layout() const { return view.value().layout; }
  /// The same dense elements in another shape.
  Link as(const Shape& shape) const;
  /// The same dense elements in whatever shape.
  Link in_any_shape() const { return {node, view, false}; }
  /// Another view, which starts `offset` bytes later.
  Link part(uint64_t offset, const Layout& layout) const;
};

/// A pattern's walk down the graph from the earliest node left. It only describes what its kernel
/// computes: the planner then takes the longest start of the walk that is safe.
class Trace {
 public:
  struct Member {
    uint32_t index;
    int role;
    uint32_t inner_inputs = 0;  ///< A bit for each that comes from a member.
    bool may_store = false;
    bool must_store = false;
    bool may_end = false;
    const Node* replaced_reader = nullptr;  ///< See `may_replace`.
  };
  using Test = std::function<bool(const Node&)>;

  /// Over the nodes from `first` to before `end` that are not `done`.
  Trace(const Graph& graph, const std::vector<bool>& done, uint32_t first, uint32_t end)
      : graph_(graph), done_(done), first_(first), end_(end) {}

  const Graph& graph() const { return graph_; }
  const Node& first() const { return graph_.nodes[first_]; }
  const std::vector<Member>& members() const { return members_; }

  /// The node that `take` would add, or null.
  const Node* find(Op op, std::initializer_list<Link> links, const Test& test = {}) const;

  /// Adds the next `op` whose leading inputs are `links`, whose result is f32 or i32 and, unless
  /// it is a copy, dense, and which passes `test`. Returns a link to its result, or an empty one.
  /// The first member must be the earliest node.
  template <typename Role>
  Link take(Role role, Op op, std::initializer_list<Link> links, const Test& test = {}) {
    return take_numbered(static_cast<int>(role), op, links, test);
  }
  /// The kernel can store the newest member's result even if others follow.
  void may_store() { members_.back().may_store = true; }
  /// The step passes the newest member's result through memory, whoever reads it.
  void must_store() { members_.back().may_store = members_.back().must_store = true; }
  /// The kernel can store it in the very view that an earlier member reads as its first input.
  void may_replace(const Node& reader) { members_.back().replaced_reader = &reader; }
  /// The kernel can stop after the newest member, and store its result.
  void may_end() { members_.back().may_end = true; }

 private:
  Link take_numbered(int role, Op op, std::initializer_list<Link> links, const Test& test);
  bool reads(const Node& node, int input, const Link& link) const;

  const Graph& graph_;
  const std::vector<bool>& done_;
  uint32_t first_;
  uint32_t end_;
  std::vector<Member> members_;
};

/// Whether two views have the same shape and each element at the same place.
bool same_view(const Value& first, const Value& second);

}  // namespace outboard
