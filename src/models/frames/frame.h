#pragma once

#include <chrono>
#include <exception>
#include <optional>
#include <vector>

#include "models/frames/pipeline.h"

namespace outboard {

/// What a frame shares with its caller. Where there is no memory, it allocates its own.
struct FrameImports {
  /// `bytes` is how many the caller has there, which may be more than are needed.
  std::optional<ForeignMemory> input;
  std::optional<ForeignMemory> output;
  /// Each launch waits for the first and signals the second.
  std::optional<ForeignSemaphore> input_ready;
  std::optional<ForeignSemaphore> output_ready;
};

/// For timeline semaphores.
struct SemaphoreValues {
  uint64_t input_ready = 0;
  uint64_t output_ready = 0;
};

/// Runs a pipeline, frame after frame, between one input and one output. For one thread at a time.
///
///     Frame frame(open_workspace("gpu", Frame::kWorkspace), std::move(pipeline));
///     frame.write_input(pixels);
///     frame.launch();
///     frame.read_output(result);
class Frame {
 public:
  static constexpr WorkspaceOptions kWorkspace{.priority = Priority::high};
  /// Of imported memory.
  static constexpr uint64_t kAlignment = 16;

  /// May overwrite the output.
  Frame(std::unique_ptr<Workspace> workspace, std::unique_ptr<FramePipeline> pipeline,
        const FrameImports& imports = {});
  /// Waits for what has been launched.
  ~Frame();
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  const FrameShape& shape() const { return shape_; }
  const DeviceInfo& device() const { return workspace_->device(); }

  /// These take at least the shape's bytes. A write comes after earlier launches; a read waits,
  /// leaves the gaps between rows alone, and throws if the last launch failed.
  void write_input(std::span<const std::byte> bytes);
  void read_output(std::span<std::byte> bytes);

  /// Queues the next phase, and on a GPU returns at once. It is refused while the last launch is
  /// unfinished, whose output it would overwrite, unless both semaphores keep the frames apart.
  void launch(SemaphoreValues values = {});

  // Whichever of these, or `launch`, first finds the last launch finished throws if that failed.
  bool done();
  void wait();
  /// Returns `done`.
  bool wait_for(std::chrono::nanoseconds timeout);

  /// The device's time for the last launch, which must have finished, without the semaphores.
  double last_milliseconds();

  /// Of the next launch.
  uint32_t phase() const { return phase_; }
  void set_phase(uint32_t phase);

 private:
  Region place(const std::optional<ForeignMemory>& imported, uint64_t bytes);
  void drain() noexcept;

  // The pipeline and the semaphores go first.
  std::unique_ptr<Workspace> workspace_;
  std::unique_ptr<FramePipeline> pipeline_;
  std::shared_ptr<Semaphore> input_ready_;
  std::shared_ptr<Semaphore> output_ready_;
  FrameShape shape_;
  Region input_;
  Region output_;
  std::vector<std::byte> with_gaps_;  // The output on its way to the caller's rows.
  uint32_t phase_ = 0;
  // The rest is of the last launch.
  FenceId start_ = 0;
  FenceId end_ = 0;
  std::optional<double> milliseconds_;
  std::exception_ptr failure_;
  bool pending_ = false;  // It has not been found finished.
};

}  // namespace outboard
