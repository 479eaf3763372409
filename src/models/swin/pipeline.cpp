#include "models/swin/pipeline.h"

#include <utility>

#include "base/text.h"

namespace outboard::swin {

UpscalerPipeline::UpscalerPipeline(Settings settings) : settings_(std::move(settings)) {
  require_input_size(settings_.size);
}

void UpscalerPipeline::load(Workspace& workspace) {
  model_ = std::make_unique<Model>(workspace, settings_.model, settings_.precision);
}

FrameShape UpscalerPipeline::shape() const {
  const auto plane_of = [](Size size, const PixelLayout& layout) {
    const uint64_t bytes = layout.span_bytes(size);
    const int64_t gap = layout.row_pitch(size) - size.width * layout.format.bytes();
    return FrameShape::Plane{static_cast<uint32_t>(size.width), static_cast<uint32_t>(size.height),
                             bytes, static_cast<uint64_t>(gap)};
  };
  return {plane_of(settings_.size, settings_.input),
          plane_of(settings_.size * model_->scale(), settings_.output)};
}

void UpscalerPipeline::bind(Workspace& workspace, Region input, Region output) {
  const auto [width, height] = settings_.size;
  if (settings_.memory_limit != 0) {
    const uint64_t bytes =
        Frame::scratch_per_pixel(*model_) * model_->padded(width) * model_->padded(height);
    if (bytes > settings_.memory_limit) {
      fail(ErrorCode::out_of_memory, "a frame of {} x {} may need {}, and the limit is {}", width,
           height, format_bytes(bytes), format_bytes(settings_.memory_limit));
    }
  }
  frame_ = std::make_unique<Frame>(*model_, settings_.size, DevicePixels{input, settings_.input},
                                   DevicePixels{output, settings_.output});
  if (workspace.device().kind == DeviceKind::cpu) return;
  // A GPU records a plan when it comes the second time, and no real frame should wait for that.
  frame_->launch();
  frame_->launch();
}

}  // namespace outboard::swin
