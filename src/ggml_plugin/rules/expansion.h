// How the rules turn one ggml node into any number of ours.
#pragma once

#include <bit>
#include <initializer_list>
#include <span>
#include <string_view>

#include "base/error.h"
#include "ggml_plugin/rules/view.h"
#include "graph/op_table.h"

namespace outboard::plugin {

class Vocabulary;

/// Receives nodes, to check them or to put them in a graph.
class NodeSink {
 public:
  virtual ~NodeSink() = default;
  virtual uint32_t add_temporary(uint64_t bytes) = 0;
  virtual void add_node(Op op, const Parameters& parameters, std::span<const View> inputs,
                        const View& output) = 0;
};

Signature signature_of(Op op, const Parameters& parameters, std::span<const View> inputs,
                       const View* output);

/// A ggml node as its rule sees it. A rule refuses by throwing. ggml may give a result the bytes of
/// a source, so a rule of several steps must be done with its sources when it writes to the result,
/// unless ggml never runs that operation in place.
class Expansion {
 public:
  using Inputs = std::initializer_list<View>;

  Expansion(const Vocabulary& vocabulary, const ggml::Tensor& node, NodeSink& sink)
      : vocabulary_(vocabulary), node_(node), sink_(sink) {}

  /// Throws if the node has none there.
  View source(int index) const;
  View optional_source(int index) const;
  View result() const;
  int32_t whole(int index) const { return node_.parameters[index]; }
  float real(int index) const { return std::bit_cast<float>(node_.parameters[index]); }

  View temporary(Type type, const Shape& shape);
  void write(const View& output, Op op, Inputs inputs, const Parameters& parameters = {});
  void finish(Op op, Inputs inputs, const Parameters& parameters = {}) {
    write(result(), op, inputs, parameters);
  }
  /// Into a new temporary.
  View compute(Op op, Inputs inputs, const Parameters& parameters = {}, Type type = Type::f32);
  /// The view itself if it is dense, or else a copy.
  View dense(const View& view);

  View apply(Function function, const View& x) {
    return compute(Op::unary, {x}, Parameters::of(FunctionParameters{function}));
  }
  View scale(const View& x, float factor, float bias = 0) {
    return compute(Op::scale, {x}, Parameters::of(ScaleParameters{factor, bias}));
  }

 private:
  const Vocabulary& vocabulary_;
  const ggml::Tensor& node_;
  NodeSink& sink_;
};

/// A rule whose temporaries could be far larger than its result works in parts. This is how many of
/// `count` items go in one, if each needs so many floats.
int64_t part_length(int64_t count, int64_t floats);

inline void require_understood(bool holds) {
  require(holds, "it has a parameter that Outboard does not know");
}

struct Rule {
  std::string_view name;                 ///< ggml's, of an operation or of a UNARY or GLU function.
  void (*expand)(Expansion&) = nullptr;  ///< Null for a view.
  int sources = 0;                       ///< Those after these must be absent,
  int words = 0;                         ///< and the parameters after these zero.
};

/// For an operation whose sources and first parameters are ours, in our order.
template <Op op, int words = 0>
void same_as(Expansion& node) {
  Parameters parameters;
  for (int i = 0; i < words; ++i) parameters.words[i] = node.whole(i);
  node.finish(op,
              {node.optional_source(0), node.optional_source(1), node.optional_source(2),
               node.optional_source(3), node.optional_source(4)},
              parameters);
}

std::span<const Rule> move_rules();
std::span<const Rule> element_rules();
std::span<const Rule> row_rules();
std::span<const Rule> product_rules();
std::span<const Rule> window_rules();
std::span<const Rule> recurrence_rules();

}  // namespace outboard::plugin
