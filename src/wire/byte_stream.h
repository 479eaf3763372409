#pragma once

#include <chrono>
#include <cstddef>
#include <span>

#include "base/error.h"

namespace outboard::wire {

using Clock = std::chrono::steady_clock;

inline double seconds_of(Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

/// The connection has ended. Its peer may still be there.
class StreamClosed : public Error {
 public:
  explicit StreamClosed(const std::string& message) : Error(ErrorCode::link_failure, message) {}
};

struct Readiness {
  bool readable = false;
  bool writable = false;

  explicit operator bool() const { return readable || writable; }
};

/// A reliable, ordered stream of bytes in both directions. Only `wait` blocks. Once the peer has
/// gone, transfers throw StreamClosed. One thread may send while another receives.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  /// Sends as much of `first`, then `second`, as there is room for, and returns how much.
  virtual size_t send_some(std::span<const std::byte> first, std::span<const std::byte> second) = 0;
  /// Returns 0 if nothing has arrived.
  virtual size_t receive_some(std::span<std::byte> bytes) = 0;
  /// Returns which of `wanted` hold; neither, if the time ran out or a signal came. A broken stream
  /// is ready for everything.
  virtual Readiness wait(Readiness wanted, Clock::duration timeout) = 0;

  /// The peer reads to the end of what was sent, and then finds the stream closed.
  virtual void finish_sending() noexcept = 0;
  /// Breaks the stream, from any thread.
  virtual void interrupt() noexcept = 0;
};

}  // namespace outboard::wire
