// The prep step: it widens a layer's weights to f32 and transposes its matrices, into storage of
// the module's own. The raw weights' address is the key to that storage.
#pragma once

#include "layer_package/model.h"
#include "layer_package/platform.h"
#include "tensor/float16.h"

namespace outboard::example {

/// The slot with this key, or else the first free one. So while one block of a prep step writes the
/// key, the others choose the same slot whether or not they see it.
EXAMPLE_DEVICE int slot_of(const uint16_t* weights, const uint16_t* const* keys, int slots) {
  int slot = 0;
  while (slot + 1 < slots && keys[slot] != nullptr && keys[slot] != weights) ++slot;
  return slot;
}

/// The team is the whole grid, and each place has one writer.
EXAMPLE_DEVICE void prepare(const WeightLayout& layout, const uint16_t* raw, float* prepared,
                            Team grid) {
  grid.for_each(layout.count, [&](int to) {
    int from = to;
    const auto transpose = [&](const Linear& linear) {
      const int at = to - linear.matrix;
      if (at >= 0 && to < linear.bias)
        from = linear.matrix + at % linear.outputs * linear.inputs + at / linear.outputs;
    };
    transpose(layout.embed);
    transpose(layout.qkv);
    transpose(layout.project);
    transpose(layout.expand);
    transpose(layout.contract);
    transpose(layout.finish);
    prepared[to] = f16_to_float(raw[from]);
  });
}

}  // namespace outboard::example
