#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "wire/channel.h"

namespace outboard::wire {

/// The frames that one side of a session has posted and its peer has not acknowledged. It is the
/// send buffer too, so keeping a small frame costs no copy, and a large payload is copied only if
/// it is still needed when its owner wants it back.
class Outbox {
 public:
  /// Fills the span with what the region holds.
  using Reread = std::function<void(Region, std::span<std::byte>)>;

  void set_message_limit(uint32_t bytes) { message_limit_ = bytes; }

  /// Returns the frame's sequence number. A message that is too large throws invalid_argument, and
  /// nothing is posted.
  uint64_t post(const Message& message, std::span<const std::byte> payload, uint64_t acknowledged);
  /// The same, but the payload must stay as it is until `copy_lent` or `forget_lent`.
  uint64_t lend(const Message& message, std::span<const std::byte> payload, uint64_t acknowledged);
  void copy_lent();
  /// The last payload that was lent equals `origin`, and will until `recall`. If it has been sent,
  /// no copy is made.
  void forget_lent(Region origin);
  void recall(const Reread& reread);

  /// Throws a protocol Error for a frame that was never posted.
  void acknowledge(uint64_t sequence);
  /// For a new connection, and after `recall`: all that is unacknowledged counts as unsent.
  void rewind();
  /// Sends what there is room for, and returns whether that was all.
  bool push(Channel& channel);

  /// Whether something waits that should not: a frame has been begun, or much has collected.
  bool is_due() const;
  uint64_t acknowledged() const { return acknowledged_; }
  /// Of the frames that are kept.
  uint64_t cost() const { return cost_; }
  uint64_t bytes() const { return bytes_; }
  /// Gives back the memory that is kept for reuse.
  void shrink();

 private:
  using Buffer = std::vector<std::byte>;

  /// What one system call sends: some frames, of which only the last may have a large payload.
  struct Parcel {
    Buffer frames;
    std::span<const std::byte> payload;  ///< Lent, or within `copy`. Stale while it has an origin.
    Buffer copy;
    std::optional<Region> origin;
    uint64_t last_sequence = 0;
    uint64_t cost = 0;

    size_t size() const { return frames.size() + payload.size(); }
    bool is_full() const;
    bool is_lent() const { return !payload.empty() && copy.empty() && !origin; }
  };

  Parcel& append(const Message& message, size_t payload_bytes, uint64_t acknowledged);
  std::span<std::byte> make_copy_room(Parcel& parcel);
  void drop_acknowledged();

  Encoder encoder_;
  uint32_t message_limit_ = kMaxMessageBytes;
  std::deque<Parcel> parcels_;
  size_t next_ = 0;                // The parcels before this one have been sent.
  std::optional<size_t> started_;  // How much of that one has, once it has been offered.
  uint64_t posted_ = 0;
  uint64_t acknowledged_ = 0;
  uint64_t cost_ = 0;
  uint64_t bytes_ = 0;
  size_t lent_ = 0;       // How many parcels have such a payload.
  size_t forgotten_ = 0;  // Likewise.
  // Fresh memory would cost a page fault for every 4 KiB.
  std::vector<Buffer> spare_frames_;
  std::vector<Buffer> spare_copies_;
};

}  // namespace outboard::wire
