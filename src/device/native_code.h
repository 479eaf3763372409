// Kernels that are not Outboard's own, loaded from a file. They can do whatever their process can,
// so nothing that a peer sends may reach this.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "device/device.h"

namespace outboard {

/// Of a grid in blocks, or of a block in threads.
struct Dimensions {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  uint64_t count() const { return uint64_t{x} * y * z; }
  bool operator==(const Dimensions&) const = default;
};

/// Valid while its code object lives.
struct NativeKernel {
  void* handle = nullptr;
  uint32_t most_threads = 0;  ///< In a block, given its registers and launch bounds.
};

struct NativeLaunch {
  std::string name;  ///< For messages.
  NativeKernel kernel;
  Dimensions grid;
  Dimensions block;
  std::vector<std::byte> argument;  ///< The only one, passed by value.
};

/// Each has its own copy of the code's globals. It may be destroyed only when no work uses it.
class CodeObject {
 public:
  virtual ~CodeObject() = default;
  virtual NativeKernel find(const std::string& name) = 0;
};

/// Launches that are queued as one, on the stream that recorded them.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void replay() = 0;
};

/// The streams are those of the device that gave this.
class NativeCode {
 public:
  virtual ~NativeCode() = default;

  /// The card's instruction set: "sm_90", "gfx1030".
  virtual std::string target() const = 0;
  /// The driver is not told the length, so the caller must know that the image is whole. It must
  /// outlive the result.
  virtual std::unique_ptr<CodeObject> load(std::span<const std::byte> image) = 0;
  virtual void launch(Stream& stream, std::span<const NativeLaunch> launches) = 0;
  /// Runs nothing.
  virtual std::unique_ptr<Recording> record(Stream& stream,
                                            std::span<const NativeLaunch> launches) = 0;
};

}  // namespace outboard
