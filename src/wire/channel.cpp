#include "wire/channel.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/text.h"

namespace outboard::wire {
namespace {

static_assert(std::endian::native == std::endian::little, "headers are sent as they lie in memory");
static_assert(sizeof(Preamble) == 12 && sizeof(FrameHeader) == 16);

// Copying this much costs about as much as the system call that it saves.
constexpr size_t kCopiedBytes = 64 << 10;
constexpr size_t kOutputBytes = 256 << 10;

template <typename T>
std::span<std::byte> bytes_of(T& object) {
  return std::as_writable_bytes(std::span(&object, 1));
}

}  // namespace

TimedOut::TimedOut(Readiness wanted, Clock::duration timeout)
    : Error(ErrorCode::link_failure,
            fmt::format("it {} for {:g} s", wanted.writable ? "read nothing" : "was silent",
                        std::chrono::duration<double>(timeout).count())) {}

Channel::Channel(std::unique_ptr<ByteStream> stream, Patience patience)
    : stream_(std::move(stream)), patience_(patience), input_(kCopiedBytes) {}

void Channel::send_preamble() {
  Preamble preamble;
  const std::lock_guard lock(sending_);
  append(bytes_of(preamble));
}

uint32_t Channel::receive_preamble() {
  Preamble preamble;
  receive_exactly(bytes_of(preamble.magic));
  expect(preamble.magic == Preamble{}.magic, "it does not speak Outboard's protocol");
  receive_exactly(bytes_of(preamble.version));
  return preamble.version;
}

uint64_t Channel::send(const Message& message, std::span<const std::byte> payload) {
  const std::lock_guard lock(sending_);
  append_frame(message, payload.size());
  if (payload.size() > kCopiedBytes || output_.size() + payload.size() > kOutputBytes) {
    send_buffer_and(payload);
  } else {
    append(payload);
  }
  return frames_sent_;
}

void Channel::flush() {
  const std::lock_guard lock(sending_);
  send_buffer_and({});
}

bool Channel::has_input() {
  if (unread_.empty()) unread_ = std::span(input_).first(receive_some(input_));
  return !unread_.empty();
}

bool Channel::await_input(Clock::duration timeout, Clock::duration spin) {
  return !unread_.empty() || (await({.readable = true}, timeout, spin) && has_input());
}

Frame Channel::receive() {
  skip_payload();
  FrameHeader header;
  receive_exactly(bytes_of(header));
  expect(header.message_bytes <= message_limit_ && header.payload_bytes <= kMaxPayloadBytes,
         "a message of {} bytes with a payload of {} is too long: the limits are {} and {}",
         header.message_bytes, header.payload_bytes, message_limit_, kMaxPayloadBytes);
  ++frames_received_;
  expect(header.sequence == frames_received_, "frame {} came in the place of frame {}",
         header.sequence, frames_received_);
  // Memory is taken as bytes arrive, not on the header's word.
  message_.clear();
  while (message_.size() < header.message_bytes) {
    const size_t done = message_.size();
    message_.resize(std::min<size_t>(header.message_bytes, done + kCopiedBytes));
    receive_exactly(std::span(message_).subspan(done));
  }
  payload_left_ = header.payload_bytes;
  return {decode(message_), header.sequence};
}

void Channel::receive_payload(std::span<std::byte> bytes) {
  expect(bytes.size() <= payload_left_, "a payload ends early");
  receive_exactly(bytes);
  payload_left_ -= bytes.size();
}

void Channel::skip_payload() {
  while (payload_left_ > 0) {
    while (!has_input()) await_progress({.readable = true});
    const size_t skipped = std::min<size_t>(payload_left_, unread_.size());
    unread_ = unread_.subspan(skipped);
    payload_left_ -= skipped;
  }
}

void Channel::close(Clock::duration timeout) noexcept {
  drain_ = nullptr;
  patience_ = {.timeout = timeout, .deadline = Clock::now() + timeout};
  try {
    flush();
    stream_->finish_sending();
    while (Clock::now() < patience_.deadline) {
      unread_ = {};
      await_input(patience_.deadline - Clock::now(), {});
    }
  } catch (const std::exception& error) {
    log::debug("while closing: {}", error.what());
  }
}

void Channel::keep_alive() noexcept {
  const std::unique_lock lock(sending_, std::try_to_lock);
  if (!lock) return;
  try {
    if (bytes_sent_ == bytes_sent_at_keep_alive_) {
      if (output_.empty()) append_frame(Alive{}, 0);
      const size_t sent = stream_->send_some(output_, {});
      output_.erase(output_.begin(), output_.begin() + static_cast<ptrdiff_t>(sent));
      bytes_sent_ += sent;
    }
    bytes_sent_at_keep_alive_ = bytes_sent_;
  } catch (const std::exception&) {
    interrupt();  // The channel's own thread finds out, and reports it.
  }
}

Readiness Channel::await(Readiness wanted, Clock::duration timeout, Clock::duration spin) {
  const Clock::time_point start = Clock::now();
  for (Clock::duration waited{};;) {
    const bool spinning = waited < spin;
    const Readiness ready = stream_->wait(wanted, spinning ? Clock::duration{} : timeout - waited);
    if (ready || waited >= timeout) return ready;
    // The peer may be on this machine, and need this core.
    if (spinning) std::this_thread::yield();
    waited = Clock::now() - start;
  }
}

Readiness Channel::await_progress(Readiness wanted) {
  const Clock::duration timeout = std::min(patience_.timeout, patience_.deadline - Clock::now());
  const Readiness ready = await(wanted, timeout, patience_.spin);
  if (ready) return ready;
  throw TimedOut(wanted, patience_.timeout);
}

void Channel::append(std::span<const std::byte> bytes) {
  output_.insert(output_.end(), bytes.begin(), bytes.end());
}

void Channel::append_frame(const Message& message, size_t payload_bytes) {
  const std::span encoded = encoder_.encode(message);
  if (encoded.size() > message_limit_) {
    fail(ErrorCode::invalid_argument, "a message of {} is more than the limit of {}",
         format_bytes(encoded.size()), format_bytes(message_limit_));
  }
  FrameHeader header{static_cast<uint32_t>(encoded.size()), static_cast<uint32_t>(payload_bytes),
                     ++frames_sent_};
  append(bytes_of(header));
  append(encoded);
}

void Channel::send_buffer_and(std::span<const std::byte> payload) {
  std::span<const std::byte> buffered = output_;
  try {
    while (!buffered.empty() || !payload.empty()) {
      const size_t sent = send_some(buffered, payload);
      const size_t from_buffer = std::min(sent, buffered.size());
      buffered = buffered.subspan(from_buffer);
      payload = payload.subspan(sent - from_buffer);
      if (sent == 0 && await_progress({drain_ != nullptr, true}).readable) drain_();
    }
  } catch (...) {
    interrupt();  // Nothing may follow half a frame.
    throw;
  }
  output_.clear();
}

size_t Channel::send_some(std::span<const std::byte> first, std::span<const std::byte> second) {
  try {
    const size_t sent = stream_->send_some(first, second);
    bytes_sent_ += sent;
    return sent;
  } catch (const Error&) {
    if (drain_) drain_();  // The peer may have said why it closed.
    throw;
  }
}

size_t Channel::receive_some(std::span<std::byte> bytes) {
  const size_t received = stream_->receive_some(bytes);
  bytes_received_ += received;
  return received;
}

void Channel::receive_exactly(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    size_t received = 0;
    if (unread_.empty() && bytes.size() >= kCopiedBytes) {
      received = receive_some(bytes);
    } else if (has_input()) {
      received = std::min(bytes.size(), unread_.size());
      std::memcpy(bytes.data(), unread_.data(), received);
      unread_ = unread_.subspan(received);
    }
    if (received == 0) await_progress({.readable = true});
    bytes = bytes.subspan(received);
  }
}

}  // namespace outboard::wire
