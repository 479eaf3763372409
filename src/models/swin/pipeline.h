#pragma once

#include "models/frames/pipeline.h"
#include "models/swin/frame.h"

namespace outboard::swin {

/// An upscaler as the work of an outboard::Frame. It takes each picture whole, in one graph.
class UpscalerPipeline final : public FramePipeline {
 public:
  struct Settings {
    std::string model;
    Precision precision = Precision::fast;
    Size size;
    PixelLayout input;
    PixelLayout output;
    uint64_t memory_limit = 0;  ///< For temporaries. 0 leaves it to the workspace.
  };

  explicit UpscalerPipeline(Settings settings);

  void load(Workspace& workspace) override;
  FrameShape shape() const override;
  void bind(Workspace& workspace, Region input, Region output) override;
  void queue(uint32_t /*phase*/) override { frame_->launch(); }
  void check() override { frame_->check(); }

 private:
  Settings settings_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<Frame> frame_;
};

}  // namespace outboard::swin
