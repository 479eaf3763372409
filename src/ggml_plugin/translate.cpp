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

class Translator {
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
    for (const ggml::Tensor* node : work) add_node(*node);
    return std::move(result_);
  }

 private:
  static constexpr uint32_t kStored = UINT32_MAX;

  struct Known {
    ValueId value = kNoValue;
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
      known_[node].temporary = static_cast<uint32_t>(result_.graph.temporaries.size());
      result_.graph.temporaries.push_back(region.bytes);
    }
  }

  void add_node(const ggml::Tensor& tensor) {
    const Operation operation = vocabulary_.operation_of(tensor);
    if (operation.refusal != nullptr) {
      fail(ErrorCode::unsupported, "cannot run {} for '{}': {}", host_.describe_op(&tensor),
           tensor.name.data(), operation.refusal);
    }
    Node node{.op = operation.op, .parameters = operation.parameters};
    for (int i = 0; i < kMaxInputs; ++i) {
      if (operation.inputs[i].tensor != nullptr) node.inputs[i] = input(operation.inputs[i]);
    }
    Known& known = known_[&tensor];
    node.output = known.value = add_value({&tensor}, known);
    if (tensor.view_of != nullptr) result_.sources.push_back(tensor.view_of);
    result_.graph.nodes.push_back(node);
  }

  ValueId input(const Operand& operand) {
    Known& known = known_[operand.tensor];
    if (known.value == kNoValue) {
      result_.sources.push_back(operand.tensor);
      if (operand.tensor->view_of != nullptr) result_.sources.push_back(operand.tensor->view_of);
    }
    if (operand.part != Part::whole) return add_value(operand, known);
    if (known.value == kNoValue) known.value = add_value(operand, known);
    return known.value;
  }

  ValueId add_value(const Operand& operand, const Known& known) {
    const ggml::Tensor& tensor = *operand.tensor;
    const ggml::Tensor& root = tensor.root();
    const uint32_t temporary = &root == &tensor ? known.temporary : known_[&root].temporary;
    const Layout layout = vocabulary_.layout_of(operand);
    const uint64_t offset = offset_of(tensor) + operand.offset();
    if (temporary == kStored) {
      return result_.graph.add_value({Storage::buffer, buffer_of(root), offset, layout});
    }
    if (&root != &tensor) {
      // Sliding windows have more elements than their root, and validation wants room for them all.
      uint64_t& bytes = result_.graph.temporaries[temporary];
      bytes = std::max<uint64_t>(bytes, layout.row_bytes() * layout.rows());
    }
    return result_.graph.add_value(
        {Storage::temporary, temporary, offset - offset_of(root), layout});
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
