// Upscaling of whole pictures of any size, from and to the host's memory.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "models/swin/model.h"

namespace outboard::swin {

struct UpscalerOptions {
  /// Device memory for one tile, beside the weights. 0 picks a share of what is free.
  uint64_t memory_bytes = 0;
  /// The longest side of a tile, margins included: at least 96. 0 leaves it to the memory.
  int64_t tile = 0;
};

struct Job {
  Size size;  ///< Of the input. The output's is `size * model.scale()`.
  std::span<const std::byte> input;
  PixelLayout input_layout;
  std::span<std::byte> output;
  PixelLayout output_layout;
  /// Counts tiles. It is called from `submit` and `finish`, and may throw to give the picture up.
  std::function<void(int64_t done, int64_t total)> progress;
};

/// Cuts a picture that does not fit into overlapping tiles, and keeps the plans of recent sizes.
/// For a stream, submit the next picture before finishing the last: the device then has work while
/// the caller reads and writes.
class Upscaler {
 public:
  /// `model` must outlive the upscaler.
  explicit Upscaler(const Model& model, const UpscalerOptions& options = {});
  /// Gives up unfinished jobs.
  ~Upscaler();
  Upscaler(const Upscaler&) = delete;
  Upscaler& operator=(const Upscaler&) = delete;

  /// Queues a picture. Its input is not needed after the call; its output must stay valid until
  /// `finish`. If this throws, the job is not queued, and the others go on.
  void submit(const Job& job);
  /// Waits for the oldest unfinished job, and throws if that one failed.
  void finish();
  /// `submit` and `finish`, with no other job unfinished.
  void upscale(const Job& job);

  /// How many tiles a picture of this size is cut into.
  int64_t tiles(Size size) const;

 private:
  class Queue;
  std::unique_ptr<Queue> queue_;
};

}  // namespace outboard::swin
