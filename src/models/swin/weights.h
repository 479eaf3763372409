// The arrays of a network, gathered on the host and then moved to the device.
#pragma once

#include <string>
#include <vector>

#include "graph/builder.h"
#include "runtime/owned_buffer.h"

namespace outboard::swin {

using WeightId = size_t;

class Weights {
 public:
  /// Refuses a value that is not finite, or that the layout's type cannot hold.
  WeightId add(const std::string& name, std::span<const float> values, const Layout& layout);
  WeightId add_vector(const std::string& name, std::span<const float> values);
  const Shape& shape(WeightId id) const { return places_[id].layout.shape; }

  /// Once, after the last `add`.
  void upload(Workspace& workspace);
  ValueId view(GraphBuilder& graph, WeightId id) const;

 private:
  struct Place {
    uint64_t offset;
    Layout layout;
  };

  std::vector<Place> places_;
  std::vector<std::byte> bytes_;  // Until the upload.
  OwnedBuffer buffer_;
};

}  // namespace outboard::swin
