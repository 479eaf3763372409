#include "ggml_plugin/translate.h"

#include <algorithm>
#include <memory_resource>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "ggml_plugin/allocation.h"

namespace outboard::plugin {
namespace {

// A set of bytes, as sorted ranges that do not touch. ggml packs its results tightly, so they merge
// into a few.
class ByteSet {
 public:
  /// Returns whether any of the region's bytes was in the set before.
  bool add(Region region) {
    Range added{{region.buffer, region.offset}, {region.buffer, region.offset + region.bytes}};
    const auto first = std::ranges::lower_bound(ranges_, added.begin, {}, &Range::end);
    const auto last = std::ranges::upper_bound(ranges_, added.end, {}, &Range::begin);
    const bool overlapped = std::any_of(first, last, [&](const Range& range) {
      return range.begin < added.end && added.begin < range.end;
    });
    if (first != last) {
      added = {std::min(added.begin, first->begin), std::max(added.end, std::prev(last)->end)};
    }
    ranges_.insert(ranges_.erase(first, last), added);
    return overlapped;
  }

 private:
  struct Range {
    std::pair<BufferId, uint64_t> begin;
    std::pair<BufferId, uint64_t> end;
  };
  std::vector<Range> ranges_;
};

class Translator final : public NodeSink {
 public:
  Translator(const Host& host, const Vocabulary& vocabulary, const void* buffer_type)
      : host_(host), vocabulary_(vocabulary), buffer_type_(buffer_type) {}

  Translation run(std::span<const ggml::Tensor* const> nodes) {
    std::vector<const ggml::Tensor*> work;
    work.reserve(nodes.size());
    for (const ggml::Tensor* node : nodes) {
      if (host_.wants(*node) && vocabulary_.computes(*node)) work.push_back(node);
    }
    known_.reserve(3 * work.size());
    result_.graph.values.reserve(3 * work.size());
    result_.graph.nodes.reserve(work.size());
    find_temporaries(work);
    for (const ggml::Tensor* node : work) expand(*node);
    return std::move(result_);
  }

  uint32_t add_temporary(uint64_t bytes) override {
    result_.graph.temporaries.push_back(bytes);
    return static_cast<uint32_t>(result_.graph.temporaries.size() - 1);
  }

  void add_node(Op op, const Parameters& parameters, std::span<const View> inputs,
                const View& output) override {
    Node node{.op = op, .parameters = parameters};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) node.inputs.at(i) = value_of(inputs[i]);
    }
    node.output = value_of(output);
    result_.graph.nodes.push_back(node);
  }

 private:
  static constexpr uint32_t kStored = UINT32_MAX;

  struct Known {
    bool met = false;
    ValueId value = kNoValue;      // Of the whole tensor.
    uint32_t temporary = kStored;  // Of a root.
  };

  // ggml does not say which results a later graph will read. But its allocator gives away the
  // bytes of a result only after the last use, so one that is overwritten here has no reader
  // elsewhere. Only roots count: a view that is written lies in a root that was placed earlier.
  void find_temporaries(std::span<const ggml::Tensor* const> work) {
    ByteSet written_later;
    for (const ggml::Tensor* node : std::views::reverse(work)) {
      if (node->view_of != nullptr) continue;
      const Region region{buffer_of(*node), offset_of(*node), host_.bytes_of(node)};
      if (host_.usage_of(node->buffer) != ggml::Usage::compute) continue;
      if (!written_later.add(region) || (node->flags & ggml::kOutputFlag) != 0) continue;
      known_[node].temporary = add_temporary(region.bytes);
    }
  }

  void expand(const ggml::Tensor& node) {
    // A rule may read the shape of a source and none of its elements.
    for (const ggml::Tensor* source : node.sources) {
      if (source == nullptr || std::exchange(known_[source].met, true)) continue;
      result_.sources.push_back(source);
      if (source->view_of != nullptr) result_.sources.push_back(source->view_of);
    }
    known_[&node].met = true;
    if (node.view_of != nullptr) result_.sources.push_back(node.view_of);
    try {
      vocabulary_.expand(node, *this);
    } catch (const Error& error) {
      fail(error.code(), "cannot run {} for '{}': {}", host_.describe_op(&node), node.name.data(),
           error.what());
    }
  }

  ValueId value_of(const View& view) {
    const Layout& layout = view;
    if (view.temporary)
      return result_.graph.add_value({Storage::temporary, *view.temporary, view.offset, layout});
    Known& known = known_[view.tensor];
    const bool whole = view.offset == 0 && view.shape == view.tensor->shape &&
                       view.strides == view.tensor->strides;
    if (!whole) return add_value(view, known);
    if (known.value != kNoValue) return known.value;
    const size_t nodes = result_.graph.nodes.size();
    const ValueId value = add_value(view, known);
    if (result_.graph.nodes.size() == nodes) known.value = value;  // A copy could go stale.
    return value;
  }

  ValueId add_value(const View& view, const Known& known) {
    const ggml::Tensor& tensor = *view.tensor;
    const ggml::Tensor& root = tensor.root();
    const uint32_t temporary = &root == &tensor ? known.temporary : known_[&root].temporary;
    const Layout& layout = view;
    const uint64_t offset = offset_of(tensor) + view.offset;
    // Sliding windows have more elements than their root, and validation wants room for them all.
    const auto room = static_cast<uint64_t>(layout.row_bytes() * layout.rows());
    if (temporary == kStored) {
      const Value value{Storage::buffer, buffer_of(root), offset, layout};
      const bool fits = room <= allocation_of(host_, root).bytes;
      return result_.graph.add_value(fits ? value : copy_with_room(value, room));
    }
    if (&root != &tensor) {
      uint64_t& bytes = result_.graph.temporaries[temporary];
      bytes = std::max(bytes, room);
    }
    return result_.graph.add_value(
        {Storage::temporary, temporary, offset - offset_of(root), layout});
  }

  Value copy_with_room(const Value& value, uint64_t room) {
    const int64_t bytes = value.layout.span_bytes();
    const Layout span = Layout::dense(Type::i8, {bytes, 1, 1, 1});
    const uint32_t temporary = add_temporary(std::max<uint64_t>(room, bytes));
    Node copy{.op = Op::copy};
    copy.inputs[0] = result_.graph.add_value({value.storage, value.handle, value.offset, span});
    copy.output = result_.graph.add_value({Storage::temporary, temporary, 0, span});
    result_.graph.nodes.push_back(copy);
    return {Storage::temporary, temporary, 0, value.layout};
  }

  BufferId buffer_of(const ggml::Tensor& root) const {
    require(root.buffer != nullptr && host_.type_of(root.buffer) == buffer_type_ &&
                host_.context_of(root.buffer) != nullptr,
            "the tensor '{}' is not on this device", root.name.data());
    return allocation_of(host_, root).buffer;
  }

  const Host& host_;
  const Vocabulary& vocabulary_;
  const void* buffer_type_;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<const ggml::Tensor*, Known> known_{&arena_};
  Translation result_;
};

}  // namespace

Translation translate(std::span<const ggml::Tensor* const> nodes, const Host& host,
                      const Vocabulary& vocabulary, const void* buffer_type) {
  return Translator(host, vocabulary, buffer_type).run(nodes);
}

}  // namespace outboard::plugin
