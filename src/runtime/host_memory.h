#pragma once

#include <atomic>

#include "device/device.h"

namespace outboard {

/// Bytes that have left the device.
struct HostBytes {
  std::shared_ptr<const std::byte> data;
  uint64_t size = 0;

  std::span<const std::byte> span() const { return {data.get(), size}; }
};

/// Tells the host's lack of memory from the device's.
class HostIsFull : public Error {
 public:
  explicit HostIsFull(const std::string& message) : Error(ErrorCode::out_of_memory, message) {}
};

/// Bounds what is kept on the host. Safe to use from many threads, and must outlive its bytes.
class HostMemory {
 public:
  /// A limit of 0 means what the system has free.
  explicit HostMemory(uint64_t limit) : limit_(limit) {}

  uint64_t used() const { return used_; }
  /// Whether so much more for absent clients would leave too little for a release, or the system.
  bool is_crowded_by(uint64_t bytes) const;
  /// Keeps what `produce` gives to its sink. Throws HostIsFull with the figures.
  HostBytes keep(uint64_t bytes, const std::function<void(const ByteSink&)>& produce);

 private:
  const uint64_t limit_;
  std::atomic<uint64_t> used_{0};
};

/// Takes each piece from the front of `rest`, which must outlive the source.
ByteSource source_of(std::span<const std::byte>& rest);
/// Puts each piece at the front of `rest`, likewise.
ByteSink sink_into(std::span<std::byte>& rest);

}  // namespace outboard
