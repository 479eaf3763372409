#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "wire/byte_stream.h"
#include "wire/frame.h"

namespace outboard::wire {

/// How a channel waits for its peer.
struct Patience {
  Clock::duration timeout{};  ///< For the next byte to move.
  Clock::duration spin{};     ///< Before the thread sleeps: waking takes tens of microseconds.
  Clock::time_point deadline = Clock::time_point::max();  ///< However many bytes move.
  bool whole_frames = false;  ///< All the waits for one arriving frame share the timeout.
};

/// A channel's patience has run out, which ends its connection as a cut does.
class TimedOut : public StreamClosed {
 public:
  TimedOut(std::string_view what_it_did, Clock::duration timeout);
};

/// One connection's frames, for one thread. Large payloads bypass its buffer. Nothing more can be
/// received after it has thrown.
class Channel {
 public:
  Channel(std::unique_ptr<ByteStream> stream, Patience patience);

  void set_patience(Patience patience) { patience_ = patience; }
  /// Of the messages that arrive.
  void set_message_limit(uint32_t bytes) { message_limit_ = bytes; }

  /// Waits for the next byte, and leaves it unread.
  std::byte peek();
  /// Returns the peer's protocol version.
  uint32_t receive_preamble();
  /// Whether `receive` has something to start on. Does not wait.
  bool has_input();
  /// The same, but sleeps for up to `timeout`, after spinning for up to `spin`.
  bool await_input(Clock::duration timeout, Clock::duration spin);
  /// Skips what is left of the last frame's payload.
  Frame receive();
  uint32_t payload_left() const { return payload_left_; }
  void receive_payload(std::span<std::byte> bytes);
  void skip_payload();

  /// Sends as much of some whole frames as there is room for, and returns how much. What is left of
  /// them must be offered next.
  size_t offer(std::span<const std::byte> first, std::span<const std::byte> second);
  /// Waits until one of `wanted` holds.
  Readiness await_progress(Readiness wanted);
  /// Waits until the connection's own frames have left.
  void flush();
  /// Sends them, then discards input until the peer closes too, or for `timeout`. Closing with
  /// input unread would reset the connection, and could lose the last message.
  void close(Clock::duration timeout) noexcept;

  // These are safe from any thread, and never wait.

  void queue_preamble();
  /// A frame of the connection's own. It leaves between offered frames.
  void queue(const Message& message, uint64_t acknowledged = 0);
  /// Sends what is queued, as far as there is room. Returns whether that was all.
  bool push();
  void interrupt() noexcept { stream_->interrupt(); }
  uint64_t bytes_sent() const { return bytes_sent_; }
  uint64_t bytes_received() const { return bytes_received_; }

 private:
  Readiness await(Readiness wanted, Clock::duration timeout, Clock::duration spin);
  void await_more_input();
  bool push_locked();
  size_t receive_some(std::span<std::byte> bytes);
  void receive_exactly(std::span<std::byte> bytes);

  std::unique_ptr<ByteStream> stream_;
  Patience patience_;

  std::mutex sending_;  // Contended only by heartbeats.
  Encoder encoder_;
  std::vector<std::byte> queued_;
  bool within_offer_ = false;
  std::atomic<uint64_t> bytes_sent_{0};

  uint32_t message_limit_ = kMaxMessageBytes;
  std::vector<std::byte> input_;
  std::span<std::byte> unread_;  // Within input_.
  std::vector<std::byte> message_;
  uint32_t payload_left_ = 0;
  Clock::duration waited_for_frame_{};
  std::atomic<uint64_t> bytes_received_{0};
};

}  // namespace outboard::wire
