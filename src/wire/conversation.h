#pragma once

#include "wire/outbox.h"

namespace outboard::wire {

/// One side of a session: numbered frames in both directions, over one connection after another.
/// Each frame is taken once and in order. For one thread.
///
/// What touches the connection throws StreamClosed when that breaks. Nothing is lost by it, but a
/// frame whose payload had not been received whole comes again from its start.
class Conversation {
 public:
  /// Goes on over this channel. The outbox must have been recalled.
  void attach(std::shared_ptr<Channel> channel);
  /// Breaks the connection.
  void detach();
  /// Null while detached.
  Channel* channel() const { return channel_.get(); }
  Outbox& outbox() { return outbox_; }

  /// These only fill the outbox, and work while detached.
  uint64_t post(const Message& message, std::span<const std::byte> payload = {}) {
    return outbox_.post(message, payload, acknowledge_all());
  }
  uint64_t lend(const Message& message, std::span<const std::byte> payload) {
    return outbox_.lend(message, payload, acknowledge_all());
  }
  /// Sends what there is room for, and returns whether that was all.
  bool push() { return outbox_.push(*channel_); }
  /// `drain` is called when input arrives while sending is stuck, and must take it: the peer may be
  /// stuck sending too.
  void flush(const std::function<void()>& drain = nullptr);

  /// Nothing, for a frame that has come before. The payload must be received or skipped next.
  std::optional<Frame> receive();
  uint32_t payload_left() const { return channel_->payload_left(); }
  void receive_payload(std::span<std::byte> bytes);
  void skip_payload();

  /// The last frame that was taken whole. Safe from any thread.
  uint64_t received() const { return received_; }
  /// The cost of the frames that have come since the last one that went.
  uint64_t unacknowledged_cost() const { return unacknowledged_cost_; }
  /// Queues a frame that does nothing else.
  void acknowledge() { channel_->queue(Alive{}, acknowledge_all()); }

 private:
  uint64_t acknowledge_all();
  void count_if_whole();

  Outbox outbox_;
  std::shared_ptr<Channel> channel_;
  std::atomic<uint64_t> received_{0};
  uint64_t arriving_ = 0;  // The frame whose payload is being received.
  uint64_t unacknowledged_cost_ = 0;
};

}  // namespace outboard::wire
