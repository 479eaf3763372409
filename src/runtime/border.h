#pragma once

#include "runtime/workspace.h"

namespace outboard {

/// Where a local workspace meets other users of its device: another library, Vulkan, or another
/// workspace. These are calls of the workspace, in order with its others.
///
/// The engine refuses to release its device while anything lives that has crossed the border:
/// imported or exported memory, a semaphore or a mark. What is returned here keeps the engine
/// alive, and may be handed to another thread and dropped there.
class WorkspaceBorder {
 public:
  /// Makes a buffer around the memory, charged to no quota. The region's offset makes up for the
  /// address's alignment, and the buffer has no bytes before it. `free` waits for the workspace's
  /// work and lets go of the memory. Graphs take different buffers not to overlap.
  virtual Region import_memory(const ForeignMemory& foreign) = 0;
  /// The region's address, valid while the result lives, even if the buffer is freed. Until then
  /// the buffer keeps no weights in other layouts. Dropping it waits for the GPU's default stream;
  /// work on any other must have finished.
  virtual Memory export_memory(Region region) = 0;

  // Ordering. Only the device waits, never the caller.

  /// The point after all calls so far, for another workspace of the engine to follow.
  virtual std::shared_ptr<Event> mark() = 0;
  virtual void follow(Event& mark) = 0;

  /// For a library that makes this stream wait for its own.
  virtual NativeStream native_stream() = 0;
  /// Later calls come after the work that the stream has now.
  virtual void follow(NativeStream stream) = 0;
  /// The stream's later work comes after all calls so far.
  virtual void lead(NativeStream stream) = 0;

  /// It may be dropped only when no queued work uses it.
  virtual std::shared_ptr<Semaphore> import_semaphore(const ForeignSemaphore& foreign) = 0;
  /// A binary semaphore has no use for the value.
  virtual void follow(Semaphore& semaphore, uint64_t value) = 0;
  virtual void lead(Semaphore& semaphore, uint64_t value) = 0;

  /// For native code. The two stay valid while the workspace lives and has memory across its
  /// border.
  virtual void with_stream(const std::function<void(Device&, Stream&)>& action) = 0;

 protected:
  ~WorkspaceBorder() = default;
};

}  // namespace outboard
