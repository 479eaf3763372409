#pragma once

#include "runtime/workspace.h"

namespace outboard {

/// What a pipeline reads and writes for each frame.
struct FrameShape {
  /// Pixels for an upscaler, and tokens for a layer package.
  struct Plane {
    uint32_t width = 0;
    uint32_t height = 0;
    uint64_t bytes = 0;
    uint64_t gap_bytes = 0;  ///< Between each row and the next. They are no part of the picture.
  };

  Plane input;
  Plane output;
  uint32_t phases = 1;  ///< Frames take them in turn.
};

/// The work of one frame at one size. A Frame runs it.
class FramePipeline {
 public:
  virtual ~FramePipeline() = default;

  // The first three are called in this order, `load` and `bind` once and with the same workspace.
  // It outlives the pipeline, and has finished its work when that is destroyed.

  /// What can be done, or refused, before there is an input and an output.
  virtual void load(Workspace& /*workspace*/) {}
  /// The same on every device. Sizes are checked against it before anything is imported.
  virtual FrameShape shape() const = 0;
  /// Prepares every phase. The regions are as long as the shape says.
  virtual void bind(Workspace& workspace, Region input, Region output) = 0;
  /// Queues one frame on that workspace, and waits for nothing.
  virtual void queue(uint32_t phase) = 0;
  /// Called once when a frame is found finished. Throws if its output is of no use.
  virtual void check() {}
};

}  // namespace outboard
