#pragma once

#include <array>
#include <span>

#include "device/gpu/runtime/api.h"

namespace outboard::gpu {

/// Pinned memory for one stream's transfers, as a ring of slots. The host works on one slot while
/// the GPU copies another.
class StagingRing {
 public:
  static constexpr size_t kSlots = 4;
  static constexpr size_t kSlotBytes = size_t{1} << 20;

  StagingRing();

  std::byte* slot(size_t index) const {
    return static_cast<std::byte*>(memory_.get()) + index % kSlots * kSlotBytes;
  }
  /// Notes that the work queued so far uses this slot.
  void mark_busy(size_t index, cudaStream_t stream);
  void wait_until_free(size_t index);

 private:
  PinnedMemory memory_;
  std::array<OwnedEvent, kSlots> done_;
};

}  // namespace outboard::gpu
