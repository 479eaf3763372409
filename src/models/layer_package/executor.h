// A package on a GPU: its code loaded, its weights prepared, and a graph recorded for each phase.
#pragma once

#include "models/layer_package/guarded_memory.h"
#include "models/layer_package/launch_plan.h"

namespace outboard::layer_package {

/// The caller's memory on the device.
struct CallerBuffers {
  std::span<std::byte> input;
  std::span<std::byte> output;
};

/// What the caller must provide for one of its buffers, spare bytes included.
uint64_t caller_bytes(const Package& package, const PlannedBuffer& buffer);
/// What an executor allocates.
uint64_t executor_bytes(const Package& package, std::span<const PlannedBuffer> buffers);

/// The package's code for this GPU. Throws unsupported for a CPU.
PackageCode read_code_for(const Package& package, Device& device);

/// For one thread at a time. The device, the stream and the buffers must outlive it.
class Executor {
 public:
  /// Checks all that it can before it loads or allocates anything, and waits for the stream.
  Executor(const Package& package, PackageCode code, Extent size, Device& device, Stream& stream,
           CallerBuffers buffers, uint64_t memory_limit);

  /// Waits for nothing.
  void queue(size_t phase);
  /// Waits for the stream. Throws device_failure if a kernel has written next to a buffer of ours.
  void check_guards();

 private:
  /// Nothing may be freed or unloaded while the stream can still use it.
  struct Drain {
    ~Drain();
    Stream& stream;
  };

  void allocate(const Package& package, const LaunchPlan& plan, Device& device);
  std::vector<NativeLaunch> bind(const Package& package, std::span<const PlannedLaunch> launches);

  Stream& stream_;
  PackageCode code_;
  std::map<std::string, std::unique_ptr<CodeObject>> objects_;
  // Prepared weights are found again by the address of the raw ones, so these stay and never move.
  std::vector<GuardedMemory> weights_;
  std::vector<GuardedMemory> activations_;
  std::vector<std::byte*> addresses_;  // Of the plan's buffers.
  std::vector<std::unique_ptr<Recording>> phases_;
  Drain drain_{stream_};
};

}  // namespace outboard::layer_package
