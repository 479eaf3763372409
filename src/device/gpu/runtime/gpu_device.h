#pragma once

#include <mutex>
#include <unordered_set>

#include "device/device.h"
#include "device/gpu/kernels/launch.h"
#include "device/gpu/runtime/api.h"

namespace outboard::gpu {

DeviceInfo describe(int index);

class GpuDevice final : public Device {
 public:
  explicit GpuDevice(int index);

  const DeviceInfo& info() const override { return info_; }
  uint64_t free_bytes() const override;
  Memory allocate(uint64_t bytes) override;
  std::unique_ptr<Stream> create_stream(Priority priority) override;
  std::span<const Pattern> patterns() const override;
  uint64_t packed_bytes(const Layout& layout) const override;

  const Capabilities& capabilities() const { return capabilities_; }
  /// Makes this the calling thread's GPU.
  void select() const;
  /// Loads the kernels and raises their limits, the first time that each is seen.
  void admit(const Launches& launches);

 private:
  int index_;
  DeviceInfo info_;
  Capabilities capabilities_;
  // A pool hands out memory in small units, and frees it without stopping other clients' work.
  OwnedPool pool_;
  OwnedStream pool_stream_;
  std::mutex admitted_mutex_;
  std::unordered_set<const void*> admitted_;
};

}  // namespace outboard::gpu
