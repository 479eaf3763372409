// An upscaling network's weights on a device.
#pragma once

#include <memory>
#include <string>

#include "models/swin/pixels.h"
#include "runtime/workspace.h"

namespace outboard {
class GraphBuilder;
namespace formats {
struct TensorFile;
}
}  // namespace outboard

namespace outboard::swin {

inline constexpr const char* kDefaultModel = "caidas/swin2SR-lightweight-x2-64";

enum class Precision : uint8_t {
  fast,  ///< Products take f16. Sums, norms and the residual stream stay f32.
  f32,
};

/// NGswin, Swin2SR or SwinIR. The tensors tell which, and of what sizes.
class Model {
 public:
  /// `name` is a file, a folder or a Hugging Face name. `workspace` must outlive the model.
  Model(Workspace& workspace, const std::string& name, Precision precision = Precision::fast);
  Model(Workspace& workspace, const formats::TensorFile& file, Precision precision);
  ~Model();
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  Workspace& workspace() const;
  Precision precision() const;
  int scale() const;
  /// "Swin2SR x2, 60 channels, 24 blocks"
  const std::string& description() const;

  /// The network takes sides that are multiples of this.
  int64_t alignment() const;
  /// What a side is mirrored out to, as in the programs behind the published scores.
  int64_t padded(int64_t side) const;
  /// Adds the network to a graph: f32 RGB [3, w, h] in 0..1 to [3, scale * w, scale * h],
  /// unclamped.
  ValueId apply(GraphBuilder& graph, ValueId picture) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace outboard::swin
