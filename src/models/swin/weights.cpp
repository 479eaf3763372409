#include "models/swin/weights.h"

#include <cmath>

#include "tensor/convert.h"

namespace outboard::swin {

WeightId Weights::add(const std::string& name, std::span<const float> values,
                      const Layout& layout) {
  constexpr uint64_t kWeightAlignment = 256;
  constexpr float kLargestHalf = 65504;
  for (const float value : values) {
    require(std::isfinite(value), "{} is too large to compute with", name);
    require(layout.type == Type::f32 || std::abs(value) <= kLargestHalf,
            "{} holds {}, which is too large for the fast path: try precision f32", name, value);
  }
  const uint64_t offset = round_up<uint64_t>(bytes_.size(), kWeightAlignment);
  bytes_.resize(offset + layout.span_bytes());
  encode_row(layout.type, values, &bytes_[offset]);
  places_.push_back({offset, layout});
  return places_.size() - 1;
}

WeightId Weights::add_vector(const std::string& name, std::span<const float> values) {
  return add(name, values, Layout::dense(Type::f32, {std::ssize(values), 1, 1, 1}));
}

// They go as plain memory in one write. As weights, hundreds of small tensors would each be a file
// in a server's store, and no kernel here reads a repacked one.
void Weights::upload(Workspace& workspace) {
  buffer_ = OwnedBuffer(workspace, bytes_.size());
  workspace.write(buffer_.whole(), bytes_);
  bytes_ = std::vector<std::byte>();
}

ValueId Weights::view(GraphBuilder& graph, WeightId id) const {
  return graph.view(buffer_.id(), places_[id].offset, places_[id].layout);
}

}  // namespace outboard::swin
