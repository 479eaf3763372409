#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "wire/byte_stream.h"
#include "wire/messages.h"

namespace outboard::wire {

/// What each side sends first, in every version of the protocol.
struct Preamble {
  std::array<char, 8> magic = {'O', 'U', 'T', 'B', 'O', 'A', 'R', 'D'};
  uint32_t version = kProtocolVersion;
};

/// Followed by the message, then the payload.
struct FrameHeader {
  uint32_t message_bytes = 0;
  uint32_t payload_bytes = 0;
  uint64_t sequence = 0;  ///< Each direction counts its frames from 1.
};

struct Frame {
  Message message;
  uint64_t sequence = 0;
};

/// How a channel waits for its peer.
struct Patience {
  Clock::duration timeout{};  ///< For the next byte to move.
  Clock::duration spin{};     ///< Before the thread sleeps: waking takes tens of microseconds.
  Clock::time_point deadline = Clock::time_point::max();  ///< However many bytes move.
};

/// A channel's patience has run out.
class TimedOut : public Error {
 public:
  TimedOut(Readiness wanted, Clock::duration timeout);
};

/// Frames over a byte stream, buffered both ways, for one thread. Large payloads bypass the
/// buffers. Nothing more can be received after a link_failure or protocol Error.
class Channel {
 public:
  Channel(std::unique_ptr<ByteStream> stream, Patience patience);

  void set_patience(Patience patience) { patience_ = patience; }
  /// Bounds messages in both directions.
  void set_message_limit(uint32_t bytes) { message_limit_ = bytes; }
  /// `receive` is called when input arrives while sending is stuck, and must take it: the peer may
  /// be stuck sending too. It must not send.
  void receive_while_sending(std::function<void()> receive) { drain_ = std::move(receive); }

  void send_preamble();
  /// Returns the peer's protocol version.
  uint32_t receive_preamble();

  /// Returns the frame's sequence number. The frame may stay in the buffer until `flush`. A message
  /// that is too large throws invalid_argument, and nothing is sent.
  uint64_t send(const Message& message, std::span<const std::byte> payload = {});
  void flush();

  /// Whether `receive` has something to start on. Does not wait.
  bool has_input();
  /// The same, but sleeps for up to `timeout`, after spinning for up to `spin`.
  bool await_input(Clock::duration timeout, Clock::duration spin);
  /// Skips what is left of the last frame's payload.
  Frame receive();
  uint32_t payload_left() const { return payload_left_; }
  void receive_payload(std::span<std::byte> bytes);
  void skip_payload();

  /// Sends what is buffered, then discards input until the peer closes too, or for `timeout`.
  /// Closing with input unread would reset the connection, and could lose the last message.
  void close(Clock::duration timeout) noexcept;

  // These are safe from any thread.

  /// Makes the peer hear something, unless it has since the last call. Never waits.
  void keep_alive() noexcept;
  void interrupt() noexcept { stream_->interrupt(); }
  uint64_t bytes_sent() const { return bytes_sent_; }
  uint64_t bytes_received() const { return bytes_received_; }

 private:
  Readiness await(Readiness wanted, Clock::duration timeout, Clock::duration spin);
  Readiness await_progress(Readiness wanted);
  void append(std::span<const std::byte> bytes);
  void append_frame(const Message& message, size_t payload_bytes);
  void send_buffer_and(std::span<const std::byte> payload);
  size_t send_some(std::span<const std::byte> first, std::span<const std::byte> second);
  size_t receive_some(std::span<std::byte> bytes);
  void receive_exactly(std::span<std::byte> bytes);

  std::unique_ptr<ByteStream> stream_;
  Patience patience_;
  uint32_t message_limit_ = kMaxMessageBytes;
  std::function<void()> drain_;

  std::mutex sending_;  // Contended only by keep_alive.
  Encoder encoder_;
  std::vector<std::byte> output_;
  uint64_t frames_sent_ = 0;
  uint64_t bytes_sent_at_keep_alive_ = 0;
  std::atomic<uint64_t> bytes_sent_{0};

  std::vector<std::byte> input_;
  std::span<std::byte> unread_;  // Within input_.
  std::vector<std::byte> message_;
  uint64_t frames_received_ = 0;
  uint32_t payload_left_ = 0;
  std::atomic<uint64_t> bytes_received_{0};
};

}  // namespace outboard::wire
