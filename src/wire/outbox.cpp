#include "wire/outbox.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/text.h"

namespace outboard::wire {
namespace {

constexpr size_t kParcelBytes = 256 << 10;
constexpr size_t kSpareFrameBuffers = 8;
constexpr size_t kSpareCopies = kWindowBytes / kMaxPayloadBytes;

std::vector<std::byte> take_spare(std::vector<std::vector<std::byte>>& spares) {
  if (spares.empty()) return {};
  std::vector<std::byte> buffer = std::move(spares.back());
  spares.pop_back();
  return buffer;
}

void keep_spare(std::vector<std::byte> buffer, std::vector<std::vector<std::byte>>& spares,
                size_t most) {
  if (!buffer.empty() && buffer.capacity() <= kMaxPayloadBytes && spares.size() < most) {
    spares.push_back(std::move(buffer));
  }
}

}  // namespace

bool Outbox::Parcel::is_full() const { return !payload.empty() || frames.size() >= kParcelBytes; }

Outbox::Parcel& Outbox::append(const Message& message, size_t payload_bytes,
                               uint64_t acknowledged) {
  const std::span encoded = encoder_.encode(message);
  if (encoded.size() > message_limit_) {
    fail(ErrorCode::invalid_argument, "a message of {} is more than the limit of {}",
         format_bytes(encoded.size()), format_bytes(message_limit_));
  }
  if (next_ == parcels_.size() || parcels_.back().is_full()) {
    parcels_.push_back({take_spare(spare_frames_)});
    parcels_.back().frames.clear();
  }
  const FrameHeader header{static_cast<uint32_t>(encoded.size()),
                           static_cast<uint32_t>(payload_bytes), ++posted_, acknowledged};
  Parcel& parcel = parcels_.back();
  append_object(parcel.frames, header);
  parcel.frames.insert(parcel.frames.end(), encoded.begin(), encoded.end());
  parcel.last_sequence = posted_;
  parcel.cost += header.cost();
  cost_ += header.cost();
  bytes_ += header.frame_bytes();
  return parcel;
}

uint64_t Outbox::post(const Message& message, std::span<const std::byte> payload,
                      uint64_t acknowledged) {
  Buffer& frames = append(message, payload.size(), acknowledged).frames;
  frames.insert(frames.end(), payload.begin(), payload.end());
  return posted_;
}

uint64_t Outbox::lend(const Message& message, std::span<const std::byte> payload,
                      uint64_t acknowledged) {
  if (payload.size() <= kCopiedBytes) return post(message, payload, acknowledged);
  append(message, payload.size(), acknowledged).payload = payload;
  ++lent_;
  return posted_;
}

std::span<std::byte> Outbox::make_copy_room(Parcel& parcel) {
  const size_t bytes = parcel.payload.size();
  Buffer buffer = take_spare(spare_copies_);
  if (buffer.size() < bytes) buffer = Buffer(bytes);
  parcel.copy = std::move(buffer);
  const std::span room = std::span(parcel.copy).first(bytes);
  parcel.payload = room;
  return room;
}

void Outbox::copy_lent() {
  for (auto parcel = parcels_.rbegin(); lent_ > 0; ++parcel) {
    if (!parcel->is_lent()) continue;
    const std::span lent = parcel->payload;
    std::memcpy(make_copy_room(*parcel).data(), lent.data(), lent.size());
    --lent_;
  }
}

void Outbox::forget_lent(Region origin) {
  if (lent_ > 0 && next_ == parcels_.size() && parcels_.back().is_lent()) {
    parcels_.back().origin = origin;
    --lent_;
    ++forgotten_;
  }
  copy_lent();
}

void Outbox::recall(const Reread& reread) {
  for (auto parcel = parcels_.rbegin(); forgotten_ > 0; ++parcel) {
    if (!parcel->origin) continue;
    reread(*parcel->origin, make_copy_room(*parcel));
    parcel->origin.reset();
    --forgotten_;
  }
}

void Outbox::acknowledge(uint64_t sequence) {
  expect(sequence <= posted_, "it acknowledged frame {}, and only {} were sent", sequence, posted_);
  acknowledged_ = std::max(acknowledged_, sequence);
  drop_acknowledged();
}

// A parcel that has been begun is finished, even if the peer has had it before.
void Outbox::drop_acknowledged() {
  while (!parcels_.empty() && parcels_.front().last_sequence <= acknowledged_ &&
         (next_ > 0 || !started_)) {
    Parcel& parcel = parcels_.front();
    cost_ -= parcel.cost;
    bytes_ -= parcel.size();
    if (parcel.is_lent()) --lent_;
    if (parcel.origin) --forgotten_;
    keep_spare(std::move(parcel.frames), spare_frames_, kSpareFrameBuffers);
    keep_spare(std::move(parcel.copy), spare_copies_, kSpareCopies);
    parcels_.pop_front();
    if (next_ > 0) --next_;
  }
}

void Outbox::rewind() {
  next_ = 0;
  started_.reset();
  drop_acknowledged();
  if (parcels_.empty()) return;
  const Buffer& frames = parcels_.front().frames;
  for (size_t offset = 0; !started_;) {
    FrameHeader header;
    std::memcpy(&header, &frames[offset], sizeof header);
    if (header.sequence > acknowledged_) started_ = offset;
    offset += header.frame_bytes();
  }
}

bool Outbox::push(Channel& channel) {
  while (next_ < parcels_.size()) {
    const Parcel& parcel = parcels_[next_];
    const size_t done = started_.value_or(0);
    started_ = done;
    const size_t of_frames = std::min(done, parcel.frames.size());
    const size_t sent = channel.offer(std::span(parcel.frames).subspan(of_frames),
                                      parcel.payload.subspan(done - of_frames));
    if (sent == 0) return false;
    started_ = done + sent;
    if (started_ < parcel.size()) continue;
    ++next_;
    started_.reset();
    drop_acknowledged();
  }
  return channel.push();
}

bool Outbox::is_due() const {
  return started_ || (next_ < parcels_.size() && parcels_[next_].is_full());
}

void Outbox::shrink() {
  spare_frames_.clear();
  spare_copies_.clear();
}

}  // namespace outboard::wire
