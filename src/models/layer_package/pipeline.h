#pragma once

#include "models/frames/pipeline.h"
#include "models/layer_package/executor.h"

namespace outboard::layer_package {

/// A package as the work of a Frame. It binds only to a workspace on a GPU of this process.
class PackagePipeline final : public FramePipeline {
 public:
  /// `memory_limit` is for the weights and activations; 0 leaves it to the workspace.
  PackagePipeline(Package package, Extent size, uint64_t memory_limit = 0);
  PackagePipeline(const std::filesystem::path& folder, Extent size, uint64_t memory_limit = 0)
      : PackagePipeline(read_package(folder), size, memory_limit) {}
  ~PackagePipeline() override;

  void load(Workspace& workspace) override;
  FrameShape shape() const override;
  void bind(Workspace& workspace, Region input, Region output) override;
  void queue(uint32_t phase) override;
  /// Looks at the guard bands after the first frame of each phase.
  void check() override;

  const Package& package() const { return package_; }
  const std::vector<PlannedBuffer>& buffers() const { return buffers_; }

 private:
  Package package_;
  PackageCode code_;  // Between `load` and `bind`.
  Extent size_;
  uint64_t memory_limit_;
  std::vector<PlannedBuffer> buffers_;
  std::vector<bool> has_run_;  // By phase.
  bool check_due_ = false;

  Workspace* workspace_ = nullptr;
  Device* device_ = nullptr;
  Memory input_;
  Memory output_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace outboard::layer_package
