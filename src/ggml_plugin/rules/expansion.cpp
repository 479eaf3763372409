#include "ggml_plugin/rules/expansion.h"

#include <algorithm>

#include "ggml_plugin/operations.h"

namespace outboard::plugin {

View View::sliced(int axis, int64_t first, int64_t count) const {
  const int64_t unit = axis == 0 ? type_info(type).block_elements : 1;
  require(first >= 0 && count >= 0 && first + count <= shape.at(axis) && first % unit == 0,
          "cannot take {} elements from {} on, of {}", count, first, shape.at(axis));
  View slice = as(*this, first / unit * strides[axis]);
  slice.shape[axis] = count;
  return slice;
}

View View::permuted(const std::array<int, kRank>& axes) const {
  View view = *this;
  for (int axis = 0; axis < kRank; ++axis) {
    view.shape[axis] = shape[axes[axis]];
    view.strides[axis] = strides[axes[axis]];
  }
  return view;
}

View View::reshaped(const Shape& to) const {
  const Layout layout = Layout::dense(type, to);
  if (is_dense() && layout.elements() == elements()) return as(layout);
  fail(ErrorCode::unsupported, "cannot see {} as {}", to_string(*this), to_string(to));
}

Signature signature_of(Op op, const Parameters& parameters, std::span<const View> inputs,
                       const View* output) {
  Signature signature{op, parameters, {}, output};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) signature.inputs.at(i) = &inputs[i];
  }
  return signature;
}

int64_t part_length(int64_t count, int64_t floats) {
  constexpr int64_t kPartFloats = int64_t{32} << 20;
  constexpr int64_t kMostParts = 32;  // A graph has room for only so many nodes.
  return std::max(divide_up(kPartFloats, std::max<int64_t>(floats, 1)),
                  divide_up(count, kMostParts));
}

View Expansion::source(int index) const {
  require(node_.sources[index] != nullptr, "input {} is missing", index);
  return optional_source(index);
}

View Expansion::optional_source(int index) const {
  const ggml::Tensor* tensor = node_.sources[index];
  return tensor != nullptr ? View{vocabulary_.layout_of(*tensor), tensor} : View{};
}

View Expansion::result() const { return {vocabulary_.layout_of(node_), &node_}; }

View Expansion::temporary(Type type, const Shape& shape) {
  const Layout layout = Layout::dense(type, shape);
  return {layout, nullptr, sink_.add_temporary(layout.span_bytes())};
}

void Expansion::write(const View& output, Op op, Inputs inputs, const Parameters& parameters) {
  if (!output.empty()) sink_.add_node(op, parameters, inputs, output);
}

View Expansion::compute(Op op, Inputs inputs, const Parameters& parameters, Type type) {
  const View output =
      temporary(type, check_signature(signature_of(op, parameters, inputs, nullptr)));
  write(output, op, inputs, parameters);
  return output;
}

View Expansion::dense(const View& view) {
  return view.is_dense() ? view : compute(Op::copy, {view}, {}, view.type);
}

}  // namespace outboard::plugin
