#pragma once

#include <string>

#include "device/device.h"
#include "models/layer_package/manifest.h"

namespace outboard::layer_package {

/// Device memory between two bands of a known byte. A kernel may read them, and a write shows.
class GuardedMemory {
 public:
  static constexpr uint64_t kBandBytes = kMostSpareBytes;
  static uint64_t footprint(uint64_t bytes) { return bytes + 2 * kBandBytes; }

  /// `name` is for messages. Queues nothing.
  GuardedMemory(Device& device, std::string name, uint64_t bytes);

  std::byte* data() const { return memory_.get() + kBandBytes; }
  /// Zeroes the contents, and lays the bands.
  void clear(Stream& stream) const;
  /// Waits for the stream. Throws device_failure if a band has changed.
  void check(Stream& stream) const;

 private:
  std::string name_;
  uint64_t bytes_;
  Memory memory_;
};

}  // namespace outboard::layer_package
