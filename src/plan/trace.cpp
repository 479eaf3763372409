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
  const auto matches = link.shaped ? same_view : same_elements;
  if (node.inputs[input] == kNoValue || !matches(graph_.input(node, input), *link.view))
    return false;
  // A later member may have written over it.
  return link.node == nullptr || std::ranges::none_of(members_, [&](const Member& member) {
           const Node& other = graph_.nodes[member.index];
           return &other > link.node && overlaps(graph_.output(other), *link.view);
         });
}

const Node* Trace::find(Op op, std::initializer_list<Link> links, const Test& test) const {
  const uint32_t begin = members_.empty() ? first_ : members_.back().index + 1;
  const uint32_t end = members_.empty() ? first_ + 1 : end_;
  for (uint32_t index = begin; index < end; ++index) {
    const Node& node = graph_.nodes[index];
    if (node.op != op || done_[index]) continue;
    const Layout& result = graph_.output(node).layout;
    bool fits = (result.type == Type::f32 || result.type == Type::i32) &&
                (op == Op::copy || result.is_dense());
    for (int input = 0; const Link& link : links) fits = fits && reads(node, input++, link);
    if (fits && (!test || test(node))) return &node;
  }
  return nullptr;
}

Link Trace::take_numbered(int role, Op op, std::initializer_list<Link> links, const Test& test) {
  const Node* node = find(op, links, test);
  if (node == nullptr) return {};
  Member& member =
      members_.emplace_back(Member{static_cast<uint32_t>(node - graph_.nodes.data()), role});
  for (int input = 0; const Link& link : links) {
    if (link.node != nullptr) member.inner_inputs |= 1U << input;
    ++input;
  }
  return {node, graph_.output(*node)};
}

}  // namespace outboard
