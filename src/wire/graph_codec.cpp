#include "wire/graph_codec.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "wire/messages.h"

namespace outboard::wire {
namespace {

// A copy of one element. The verifier checks that a vector is in bounds, but not that elements
// wider than its length field are aligned.
template <typename T>
auto element(const flatbuffers::Vector<T>& vector, size_t index) {
  std::remove_cv_t<std::remove_pointer_t<T>> copy{};
  std::memcpy(static_cast<void*>(&copy), vector.Data() + index * sizeof copy, sizeof copy);
  return copy;
}

template <typename T, size_t kSize>
uint8_t length_without_trailing(const std::array<T, kSize>& items, T filler) {
  uint8_t length = kSize;
  while (length > 0 && items[length - 1] == filler) --length;
  return length;
}

class GraphTables {
 public:
  void add(const Value& value) {
    const Layout& layout = value.layout;
    const auto [entry, is_new] = form_indices_.try_emplace(
        std::tuple(layout.shape, layout.strides, layout.type, value.storage), forms_.size());
    if (is_new) {
      forms_.emplace_back(static_cast<uint8_t>(value.storage), static_cast<uint8_t>(layout.type),
                          layout.shape, layout.strides);
    }
    values_.emplace_back(value.offset, value.handle, entry->second);
  }

  void add(const Node& node) {
    const uint8_t input_count = length_without_trailing(node.inputs, kNoValue);
    inputs_.insert(inputs_.end(), node.inputs.begin(), node.inputs.begin() + input_count);
    const auto& words = node.parameters.words;
    const uint8_t word_count = length_without_trailing(words, 0U);
    const auto [entry, is_new] = parameter_indices_.try_emplace(words, parameters_.size());
    if (is_new) parameters_.insert(parameters_.end(), words.begin(), words.begin() + word_count);
    nodes_.emplace_back(static_cast<uint16_t>(node.op), input_count, word_count, entry->second,
                        node.output);
  }

  flatbuffers::Offset<schema::Graph> finish(flatbuffers::FlatBufferBuilder& builder,
                                            const std::vector<uint64_t>& temporaries) const {
    return schema::CreateGraphDirect(builder, &forms_, &values_, &nodes_, &inputs_, &parameters_,
                                     &temporaries);
  }

 private:
  std::map<std::tuple<Shape, Shape, Type, Storage>, uint32_t> form_indices_;
  std::map<decltype(Parameters::words), uint32_t> parameter_indices_;
  std::vector<schema::Form> forms_;
  std::vector<schema::Value> values_;
  std::vector<schema::Node> nodes_;
  std::vector<uint32_t> inputs_;
  std::vector<uint32_t> parameters_;
};

Value decode_value(const schema::Graph& graph, const schema::Value& value) {
  expect(value.form() < graph.forms()->size(), "a graph has no form {}", value.form());
  const schema::Form form = element(*graph.forms(), value.form());
  Layout layout{static_cast<Type>(form.type())};
  for (int axis = 0; axis < kRank; ++axis) {
    layout.shape[axis] = form.shape()->Get(axis);
    layout.strides[axis] = form.strides()->Get(axis);
  }
  return {static_cast<Storage>(form.storage()), value.handle(), value.offset(), layout};
}

Node decode_node(const schema::Graph& graph, const schema::Node& encoded, size_t first_input) {
  Node node{.op = static_cast<Op>(encoded.op()), .output = encoded.output()};
  const size_t input_count = encoded.input_count();
  expect(input_count <= kMaxInputs && first_input + input_count <= graph.inputs()->size(),
         "a node's inputs lie outside its graph");
  for (size_t i = 0; i < input_count; ++i) {
    node.inputs[i] = element(*graph.inputs(), first_input + i);
  }
  const size_t first_word = encoded.first_parameter();
  const size_t word_count = encoded.parameter_count();
  expect(word_count <= node.parameters.words.size() &&
             first_word + word_count <= graph.parameters()->size(),
         "a node's parameters lie outside its graph");
  for (size_t i = 0; i < word_count; ++i) {
    node.parameters.words[i] = element(*graph.parameters(), first_word + i);
  }
  return node;
}

}  // namespace

flatbuffers::Offset<schema::Graph> encode_graph(flatbuffers::FlatBufferBuilder& builder,
                                                const Graph& graph) {
  GraphTables tables;
  for (const Value& value : graph.values) tables.add(value);
  for (const Node& node : graph.nodes) tables.add(node);
  return tables.finish(builder, graph.temporaries);
}

Graph decode_graph(const schema::Graph& encoded) {
  const size_t values = encoded.values()->size();
  const size_t nodes = encoded.nodes()->size();
  const size_t temporaries = encoded.temporaries()->size();
  // Decoding makes a graph several times larger, so the counts are bounded first.
  expect(nodes <= kMaxNodes && std::max(values, temporaries) <= kMaxValues,
         "a graph of {} nodes, {} values and {} temporaries is too large", nodes, values,
         temporaries);
  Graph graph;
  graph.values.reserve(values);
  graph.nodes.reserve(nodes);
  graph.temporaries.reserve(temporaries);
  for (size_t i = 0; i < values; ++i) {
    graph.values.push_back(decode_value(encoded, element(*encoded.values(), i)));
  }
  size_t first_input = 0;
  for (size_t i = 0; i < nodes; ++i) {
    const schema::Node node = element(*encoded.nodes(), i);
    graph.nodes.push_back(decode_node(encoded, node, first_input));
    first_input += node.input_count();
  }
  for (size_t i = 0; i < temporaries; ++i) {
    graph.temporaries.push_back(element(*encoded.temporaries(), i));
  }
  return graph;
}

}  // namespace outboard::wire
