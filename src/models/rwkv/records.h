// What a sequence carries from token to token, apart from attention's cache: one record of floats
// for each slot. A record has no gaps, so it is copied or saved in one piece, and its layout is
// part of the format in state_file.h.
#pragma once

#include "models/rwkv/model.h"

namespace outboard::rwkv {

class Records {
 public:
  /// The last token's input to each mix of a layer.
  enum class Shift : uint8_t { time_mix, channel_mix, attention };

  Records(const Model& model, int64_t slots)
      : sizes_(model.sizes()),
        layers_(std::ssize(model.checkpoint().layers)),
        slots_(slots),
        pitch_(round_up<uint64_t>(floats() * sizeof(float), kAlignment)),
        buffer_(model.workspace(), slots * pitch_) {}

  int64_t slots() const { return slots_; }
  /// A record holds each layer's floats, then the logits, then the counts.
  int64_t layer_floats() const { return (kShifts + sizes_.head_size) * sizes_.width; }
  int64_t logits_index() const { return layers_ * layer_floats(); }
  int64_t floats() const { return logits_index() + 2 * sizes_.vocabulary; }

  Region whole() const { return buffer_.whole(); }
  Region record(int64_t slot) const { return region(slot, 0, floats()); }
  Region counts(int64_t slot) const { return region(slot, counts_index(), sizes_.vocabulary); }

  /// [width, 1, slots]
  ValueId shift(GraphBuilder& graph, int64_t layer, Shift shift) const {
    const int64_t index = layer * layer_floats() + static_cast<int64_t>(shift) * sizes_.width;
    return view(graph, index, {sizes_.width, 1, slots_, 1}, 2);
  }
  /// [head size, head size, heads, slots]
  ValueId matrices(GraphBuilder& graph, int64_t layer) const {
    return view(graph, layer * layer_floats() + kShifts * sizes_.width,
                {sizes_.head_size, sizes_.head_size, sizes_.heads, slots_}, 3);
  }
  /// [vocabulary, slots]: for the next token.
  ValueId logits(GraphBuilder& graph) const {
    return view(graph, logits_index(), {sizes_.vocabulary, slots_, 1, 1}, 1);
  }
  /// [vocabulary, slots]: how often each token has been generated, for the penalties.
  ValueId counts(GraphBuilder& graph) const {
    return view(graph, counts_index(), {sizes_.vocabulary, slots_, 1, 1}, 1);
  }

 private:
  static constexpr int64_t kShifts = 3;

  int64_t counts_index() const { return logits_index() + sizes_.vocabulary; }
  Region region(int64_t slot, int64_t first, int64_t count) const {
    return buffer_.part(slot * pitch_ + first * sizeof(float), count * sizeof(float));
  }
  ValueId view(GraphBuilder& graph, int64_t first, const Shape& shape, int slot_axis) const {
    Layout layout = Layout::dense(Type::f32, shape);
    if (slots_ > 1) layout.strides[slot_axis] = static_cast<int64_t>(pitch_);
    return graph.view(buffer_.id(), first * sizeof(float), layout);
  }

  Sizes sizes_;
  int64_t layers_;
  int64_t slots_;
  uint64_t pitch_;
  OwnedBuffer buffer_;
};

}  // namespace outboard::rwkv
