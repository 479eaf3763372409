#include "device/gpu/runtime/staging.h"

namespace outboard::gpu {

StagingRing::StagingRing() : memory_(make_pinned(kSlots * kSlotBytes)) {
  for (OwnedEvent& event : done_) event = make_event(cudaEventDisableTiming);
}

void StagingRing::mark_busy(size_t index, cudaStream_t stream) {
  check(cudaEventRecord(done_[index % kSlots].get(), stream), "to record an event");
}

void StagingRing::wait_until_free(size_t index) { wait_for(done_[index % kSlots].get()); }

}  // namespace outboard::gpu
