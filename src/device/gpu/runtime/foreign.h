// Memory and semaphores that other code made. All of it concerns the calling thread's GPU.
#pragma once

#include "device/device.h"
#include "device/gpu/runtime/api.h"

namespace outboard::gpu {

Memory import_descriptor(const ForeignMemory& foreign, const DeviceInfo& gpu);
void require_on_gpu(const std::byte* address, uint64_t bytes, const DeviceInfo& gpu);

/// A copy of the caller's descriptor for the driver, so that the caller's stays its own.
class DriverDescriptor {
 public:
  explicit DriverDescriptor(int original);
  ~DriverDescriptor();
  DriverDescriptor(const DriverDescriptor&) = delete;
  DriverDescriptor& operator=(const DriverDescriptor&) = delete;

  int number() const { return number_; }
  void note_import() { imported_ = true; }

 private:
  int number_;
  bool imported_ = false;
};

class GpuSemaphore final : public Semaphore {
 public:
  GpuSemaphore(const ForeignSemaphore& foreign, const DeviceInfo& gpu);

  void queue_wait(cudaStream_t stream, uint64_t value);
  void queue_signal(cudaStream_t stream, uint64_t value);

 private:
  DriverDescriptor descriptor_;
  Owned<cudaExternalSemaphore_t, cudaDestroyExternalSemaphore> semaphore_;
};

}  // namespace outboard::gpu
