#pragma once

#include <atomic>
#include <memory>

#include "device/device.h"

namespace outboard {

/// A share of a pool's limit, given back on destruction.
using Reservation = std::shared_ptr<void>;

/// A device, and the account of how much of its memory the workspaces on it have been promised.
/// Safe to use from many threads. It must outlive its reservations.
class MemoryPool {
 public:
  /// A limit of 0 means most of what is free now. Throws if the device is smaller than the limit.
  explicit MemoryPool(std::unique_ptr<Device> device, uint64_t limit = 0);

  Device& device() const { return *device_; }
  uint64_t limit() const { return limit_; }
  uint64_t available() const;

  /// Throws out_of_memory with the figures. Reserves whole units of kMemoryAlignment.
  Reservation reserve(uint64_t bytes);
  /// Null instead of throwing, for memory that would only make things faster.
  Reservation try_reserve(uint64_t bytes);
  /// Memory that holds its own reservation.
  Memory reserve_and_allocate(uint64_t bytes);

 private:
  std::unique_ptr<Device> device_;
  uint64_t limit_;
  std::atomic<uint64_t> reserved_{0};
};

}  // namespace outboard
