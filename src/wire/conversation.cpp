#include "wire/conversation.h"

#include <utility>

namespace outboard::wire {

void Conversation::attach(std::shared_ptr<Channel> channel) {
  detach();
  outbox_.rewind();
  channel_ = std::move(channel);
}

void Conversation::detach() {
  if (channel_) channel_->interrupt();
  channel_.reset();
  arriving_ = 0;
}

void Conversation::flush(const std::function<void()>& drain) {
  for (;;) {
    try {
      if (push()) return;
    } catch (const StreamClosed&) {
      if (drain) drain();  // The peer may have said why it closed.
      throw;
    }
    if (channel_->await_progress({drain != nullptr, true}).readable) drain();
  }
}

std::optional<Frame> Conversation::receive() {
  Frame frame = channel_->receive();
  const FrameHeader& header = frame.header;
  expect(header.sequence <= received_ + 1, "frame {} came in the place of frame {}",
         header.sequence, received_ + 1);
  outbox_.acknowledge(header.acknowledged);
  if (header.sequence == 0) return frame;
  unacknowledged_cost_ += header.cost();
  if (header.sequence <= received_) {
    channel_->skip_payload();
    return {};
  }
  arriving_ = header.sequence;
  count_if_whole();
  return frame;
}

void Conversation::receive_payload(std::span<std::byte> bytes) {
  channel_->receive_payload(bytes);
  count_if_whole();
}

void Conversation::skip_payload() {
  channel_->skip_payload();
  count_if_whole();
}

void Conversation::count_if_whole() {
  if (arriving_ != 0 && channel_->payload_left() == 0) received_ = std::exchange(arriving_, 0);
}

uint64_t Conversation::acknowledge_all() {
  unacknowledged_cost_ = 0;
  return received_;
}

}  // namespace outboard::wire
