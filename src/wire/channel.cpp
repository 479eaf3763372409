#include "wire/channel.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <thread>
#include <utility>

#include "base/log.h"

namespace outboard::wire {
namespace {

static_assert(std::endian::native == std::endian::little, "headers are sent as they lie in memory");
static_assert(sizeof(Preamble) == 12 && sizeof(FrameHeader) == 24);

template <typename T>
std::span<std::byte> bytes_of(T& object) {
  return std::as_writable_bytes(std::span(&object, 1));
}

}  // namespace

TimedOut::TimedOut(std::string_view what_it_did, Clock::duration timeout)
    : StreamClosed(fmt::format("it {} for {:g} s", what_it_did, seconds_of(timeout))) {}

Channel::Channel(std::unique_ptr<ByteStream> stream, Patience patience)
    : stream_(std::move(stream)), patience_(patience), input_(kCopiedBytes) {}

std::byte Channel::peek() {
  while (!has_input()) await_more_input();
  return unread_.front();
}

uint32_t Channel::receive_preamble() {
  Preamble preamble;
  receive_exactly(bytes_of(preamble.magic));
  expect(preamble.magic == Preamble{}.magic, "it does not speak Outboard's protocol");
  receive_exactly(bytes_of(preamble.version));
  return preamble.version;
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
  waited_for_frame_ = {};
  FrameHeader header;
  receive_exactly(bytes_of(header));
  expect(header.message_bytes <= message_limit_ && header.payload_bytes <= kMaxPayloadBytes,
         "a message of {} bytes with a payload of {} is too long: the limits are {} and {}",
         header.message_bytes, header.payload_bytes, message_limit_, kMaxPayloadBytes);
  // Memory is taken as bytes arrive, not on the header's word.
  message_.clear();
  while (message_.size() < header.message_bytes) {
    const size_t done = message_.size();
    message_.resize(std::min<size_t>(header.message_bytes, done + kCopiedBytes));
    receive_exactly(std::span(message_).subspan(done));
  }
  payload_left_ = header.payload_bytes;
  return {decode(message_), header};
}

void Channel::receive_payload(std::span<std::byte> bytes) {
  expect(bytes.size() <= payload_left_, "a payload ends early");
  receive_exactly(bytes);
  payload_left_ -= bytes.size();
}

void Channel::skip_payload() {
  while (payload_left_ > 0) {
    peek();
    const size_t skipped = std::min<size_t>(payload_left_, unread_.size());
    unread_ = unread_.subspan(skipped);
    payload_left_ -= skipped;
  }
}

size_t Channel::offer(std::span<const std::byte> first, std::span<const std::byte> second) {
  const std::lock_guard lock(sending_);
  if (!within_offer_ && !push_locked()) return 0;
  within_offer_ = true;  // Also if the stream throws: nothing may follow half a frame.
  const size_t sent = stream_->send_some(first, second);
  bytes_sent_ += sent;
  within_offer_ = sent < first.size() + second.size();
  return sent;
}

void Channel::flush() {
  while (!push()) await_progress({.writable = true});
}

void Channel::close(Clock::duration timeout) noexcept {
  patience_ = {.timeout = timeout, .deadline = Clock::now() + timeout};
  try {
    if (!within_offer_) flush();
    stream_->finish_sending();
    while (Clock::now() < patience_.deadline) {
      unread_ = {};
      await_input(patience_.deadline - Clock::now(), {});
    }
  } catch (const std::exception& error) {
    log::debug("while closing: {}", error.what());
  }
}

void Channel::queue_preamble() {
  const std::lock_guard lock(sending_);
  append_object(queued_, Preamble{});
}

void Channel::queue(const Message& message, uint64_t acknowledged) {
  const std::lock_guard lock(sending_);
  const std::span encoded = encoder_.encode(message);
  append_object(queued_, FrameHeader{static_cast<uint32_t>(encoded.size()), 0, 0, acknowledged});
  queued_.insert(queued_.end(), encoded.begin(), encoded.end());
}

bool Channel::push() {
  const std::lock_guard lock(sending_);
  return !within_offer_ && push_locked();
}

bool Channel::push_locked() {
  if (queued_.empty()) return true;
  const size_t sent = stream_->send_some(queued_, {});
  bytes_sent_ += sent;
  queued_.erase(queued_.begin(), queued_.begin() + static_cast<ptrdiff_t>(sent));
  return queued_.empty();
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
  if (wanted.readable && !unread_.empty()) return {.readable = true};
  const Clock::duration timeout = std::min(patience_.timeout, patience_.deadline - Clock::now());
  const Readiness ready = await(wanted, timeout, patience_.spin);
  if (ready) return ready;
  throw TimedOut(wanted.writable ? "read nothing" : "was silent", patience_.timeout);
}

// Only the time in here counts: the caller may wait for its device in the middle of a frame.
void Channel::await_more_input() {
  if (!patience_.whole_frames) {
    await_progress({.readable = true});
    return;
  }
  const Clock::time_point start = Clock::now();
  const Clock::duration left = patience_.timeout - waited_for_frame_;
  if (left <= Clock::duration{} || !await({.readable = true}, left, patience_.spin)) {
    throw TimedOut("left a frame unfinished", patience_.timeout);
  }
  waited_for_frame_ += Clock::now() - start;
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
    if (received == 0) await_more_input();
    bytes = bytes.subspan(received);
  }
}

}  // namespace outboard::wire
