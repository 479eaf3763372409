// What the runtime asks of a CPU or GPU. Nothing here checks its arguments: the runtime has.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/error.h"
#include "device/device_info.h"
#include "plan/plan.h"

namespace outboard {

inline constexpr uint64_t kMemoryAlignment = 256;

/// Device memory. It may be destroyed only when no queued work uses it.
using Memory = std::shared_ptr<std::byte>;

/// Fills each piece of a transfer, in order. A piece is pinned memory, or the destination itself.
using ByteSource = std::function<void(std::span<std::byte>)>;
/// Receives each piece of a transfer, in order.
using ByteSink = std::function<void(std::span<const std::byte>)>;

/// The numbers cross the wire.
enum class Priority : uint8_t { normal = 0, high = 1 };

/// A point in a stream's work.
class Event {
 public:
  virtual ~Event() = default;
  virtual bool reached() = 0;
  virtual void wait() = 0;
  /// Both must have been reached.
  virtual double seconds_since(const Event& earlier) const = 0;
};

/// Steps lowered to kernels, tied to the stream that compiled them.
class Program {
 public:
  virtual ~Program() = default;
  /// Memory that the kernels need while they run, beyond the plan's temporaries.
  virtual uint64_t work_bytes() const = 0;
  virtual void run(std::byte* work) = 0;
  /// Calls `pause` between steps, if the steps run on the caller's thread.
  virtual void run_with_pauses(std::byte* work, const std::function<void()>& /*pause*/) {
    run(work);
  }
};

/// An ordered queue of work, used by one thread at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual void upload(std::byte* to, uint64_t bytes, const ByteSource& source) = 0;
  /// Waits for the work before it.
  virtual void download(const std::byte* from, uint64_t bytes, const ByteSink& sink) = 0;
  /// The ranges do not overlap.
  virtual void copy(std::byte* to, const std::byte* from, uint64_t bytes) = 0;
  virtual void fill(std::byte* to, uint64_t bytes, uint8_t value) = 0;

  /// Between a dense matrix and its packed form; see Device::packed_bytes. Both are lossless.
  virtual void pack(std::byte* packed, const std::byte* dense, const Layout& layout) = 0;
  virtual void unpack(std::byte* dense, const std::byte* packed, const Layout& layout) = 0;

  virtual std::unique_ptr<Program> compile(std::vector<BoundStep> steps) = 0;
  virtual std::unique_ptr<Event> record() = 0;
  virtual void synchronize() = 0;

  /// Whether finished work met an index outside its table since the last call. Kernels skip such a
  /// write, and read such a row as zeros.
  virtual bool take_index_fault() = 0;
};

/// Safe to use from many threads. It must outlive its memory and streams.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  /// What could be allocated now, as far as the system knows.
  virtual uint64_t free_bytes() const = 0;
  /// Not cleared. Throws out_of_memory.
  virtual Memory allocate(uint64_t bytes) = 0;
  virtual std::unique_ptr<Stream> create_stream(Priority priority) = 0;

  /// Makes the destructor give up all that this process holds of the device, other libraries' share
  /// included.
  virtual void hand_back() {}

  virtual std::span<const Pattern> patterns() const = 0;
  /// The size of the layout in which the matmul kernels want this dense matrix of weights, or 0 if
  /// they would rather read it as it is.
  virtual uint64_t packed_bytes(const Layout& layout) const = 0;
};

}  // namespace outboard
