// Upscaling of one fixed size between two buffers, for callers that keep their pixels on the
// device.
#pragma once

#include "models/swin/model.h"
#include "runtime/owned_buffer.h"

namespace outboard::swin {

/// A picture in a buffer of the model's workspace.
struct DevicePixels {
  Region region;  ///< At least `layout.span_bytes(size)` long.
  PixelLayout layout;
};

/// One prepared graph that converts, pads, upscales, crops and rounds.
///
///     Frame frame(model, {960, 540}, input, output);
///     frame.launch();
///     const FenceId done = workspace.fence();  // to poll, time or wait for
///     frame.check();
class Frame {
 public:
  /// `output` takes `size * model.scale()`. The model and both buffers must outlive the frame.
  /// `padded` is for tiles; left empty, it is the model's own choice.
  Frame(const Model& model, Size size, const DevicePixels& input, const DevicePixels& output,
        Size padded = {});

  /// Queues the graph, and on a GPU returns at once.
  void launch();
  /// Waits for the last launch. Throws if the model overflowed, which makes the output useless.
  void check();

  /// `check` in two halves, for a caller with a fence of its own: `checksum` must stay valid until
  /// that has been awaited.
  void read_checksum(float& checksum);
  static void check(const Model& model, float checksum);

  /// At least the scratch memory that a frame needs for each padded pixel of its input.
  static uint64_t scratch_per_pixel(const Model& model);

 private:
  const Model* model_;
  OwnedBuffer checksum_;  // The sum of the unrounded result. Freeing it drops the plan.
  PlanId plan_ = 0;
};

}  // namespace outboard::swin
