#pragma once

#include <memory>
#include <stdexcept>

#include "wire/byte_stream.h"

namespace outboard::matmul {

/// The client has gone or stalled. Not an Error, so that it is never taken for a refusal, or for
/// the loss of a remote device.
class ClientLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Whole transfers on a client's stream, with no buffer in between. They throw ClientLost.
class ClientSocket {
 public:
  ClientSocket(std::unique_ptr<wire::ByteStream> stream, wire::Clock::duration stall_timeout)
      : stream_(std::move(stream)), stall_timeout_(stall_timeout) {}

  /// How long to try again before sleeping, since waking up takes longer than a small product.
  void set_spin(wire::Clock::duration spin) { spin_ = spin; }

  /// From here on the client has the stall timeout, and more for each byte that it moves. So one
  /// that trickles cannot hold memory, or hold up a release, for ever.
  void begin_request() { patience_ = stall_timeout_; }

  /// Returns how many bytes came, which is 0 if none did within `timeout`.
  size_t receive_some(std::span<std::byte> bytes, wire::Clock::duration timeout);
  void receive(std::span<std::byte> bytes);
  void skip(uint64_t bytes);
  /// Both go in one write.
  void send(std::span<const std::byte> first, std::span<const std::byte> second = {});

  /// Ends the connection without the reset that unread bytes would cause, which could destroy the
  /// last reply.
  void linger() noexcept;
  /// From any thread.
  void interrupt() noexcept { stream_->interrupt(); }

  uint64_t bytes_received() const { return bytes_received_; }
  uint64_t bytes_sent() const { return bytes_sent_; }

 private:
  template <typename Attempt>
  size_t persist(wire::Readiness wanted, wire::Clock::duration timeout, const Attempt& attempt);

  template <typename Transfer>
  size_t keep_pace(const Transfer& transfer);

  std::unique_ptr<wire::ByteStream> stream_;
  wire::Clock::duration stall_timeout_;
  wire::Clock::duration patience_{};
  wire::Clock::duration spin_{};
  uint64_t bytes_received_ = 0;
  uint64_t bytes_sent_ = 0;
};

}  // namespace outboard::matmul
