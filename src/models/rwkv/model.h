// A checkpoint's weights on a device.
#pragma once

#include <unordered_map>

#include "graph/builder.h"
#include "models/rwkv/checkpoint.h"
#include "runtime/owned_buffer.h"

namespace outboard::rwkv {

/// Of what kernels read, and of weights that a server is to keep.
inline constexpr uint64_t kAlignment = 256;

class Model {
 public:
  /// Converts the matrices to `weights` (q8_0, f16 or f32) on all cores, and uploads them. Refuses
  /// a weight that is not finite, or that the type cannot hold. `workspace` must outlive the model.
  Model(Workspace& workspace, Checkpoint checkpoint, Type weights);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  Workspace& workspace() const { return workspace_; }
  const Checkpoint& checkpoint() const { return checkpoint_; }
  const Sizes& sizes() const { return checkpoint_.sizes; }
  int64_t attention_blocks() const;
  /// Of the keys and values that attention keeps.
  Type cache_type() const { return weights_ == Type::f32 ? Type::f32 : Type::f16; }

  /// Where a member of `checkpoint()` lies on the device.
  ValueId view(GraphBuilder& graph, const Matrix& matrix) const { return view_of(graph, &matrix); }
  ValueId view(GraphBuilder& graph, const Vector& vector) const { return view_of(graph, &vector); }

 private:
  struct Place {
    uint64_t offset;
    Layout layout;
  };

  ValueId view_of(GraphBuilder& graph, const void* member) const;

  Workspace& workspace_;
  Checkpoint checkpoint_;
  Type weights_;
  std::unordered_map<const void*, Place> places_;
  OwnedBuffer buffer_;
};

}  // namespace outboard::rwkv
