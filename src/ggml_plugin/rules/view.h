#pragma once

#include <optional>

#include "ggml_plugin/ggml_abi.h"
#include "tensor/layout.h"

namespace outboard::plugin {

/// Elements of a ggml tensor, or of a temporary that only the translation of one node knows.
struct View : Layout {
  const ggml::Tensor* tensor = nullptr;
  std::optional<uint32_t> temporary;
  uint64_t offset = 0;  ///< From the first byte of either.

  /// False for a source that the node leaves out.
  explicit operator bool() const { return tensor != nullptr || temporary.has_value(); }

  /// Other elements of the same storage, `bytes` further on.
  View as(const Layout& layout, uint64_t bytes = 0) const {
    return {layout, tensor, temporary, offset + bytes};
  }
  /// Throws if that is not within the view, or cuts a block.
  View sliced(int axis, int64_t first, int64_t count) const;
  /// Dimension i of the result is dimension axes[i] of this.
  View permuted(const std::array<int, kRank>& axes) const;
  View transposed() const { return permuted({1, 0, 2, 3}); }
  /// Throws unless the view is dense.
  View reshaped(const Shape& to) const;
};

}  // namespace outboard::plugin
