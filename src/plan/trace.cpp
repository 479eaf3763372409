#include "plan/trace.h"

#include <algorithm>

namespace outboard {

Link Link::as(const Shape& shape) const { return part(0, Layout::dense(layout().type, shape)); }

Link Link::part(uint64_t offset, const Layout& layout) const {
  const Value& whole = view.value();
  return {node, Value{whole.storage, whole.handle, whole.offset + offset, layout}};
}

bool same_view(const Value& first, const Value& second) {
  Value alike = second;
  for (int axis = 0; axis < kRank; ++axis) {
    if (alike.layout.shape[axis] == 1) alike.layout.strides[axis] = first.layout.strides[axis];
  }
  return first == alike;
}

bool Trace::reads(const Node& node, int input, const Link& link) const {
  if (!link.view) return true;
  if (node.inputs[input] == kNoValue || !same_view(graph_.input(node, input), *link.view))
    return false;
  // A later member may have written over it.
  return link.node == nullptr || std::ranges::none_of(members_, [&](const Member& member) {
           const Node& other = graph_.nodes[member.index];
           return &other > link.node && overlaps(graph_.output(other), *link.view);
         });
}

Link Trace::take_numbered(int role, Op op, std::initializer_list<Link> links, const Test& test) {
  const uint32_t begin = members_.empty() ? first_ : members_.back().index + 1;
  const uint32_t end = members_.empty() ? first_ + 1 : end_;
  for (uint32_t index = begin; index < end; ++index) {
    const Node& node = graph_.nodes[index];
    if (node.op != op || done_[index]) continue;
    const Value& result = graph_.output(node);
    const Type type = result.layout.type;
    bool fits = (type == Type::f32 || type == Type::i32) && result.layout.is_dense();
    uint32_t inner_inputs = 0;
    for (int input = 0; const Link& link : links) {
      fits = fits && reads(node, input, link);
      if (link.node != nullptr) inner_inputs |= 1U << input;
      ++input;
    }
    if (!fits || (test && !test(node))) continue;
    members_.push_back({index, role, inner_inputs});
    return {&node, result};
  }
  return {};
}

}  // namespace outboard
