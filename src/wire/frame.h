// What lies on the wire around a message, and the bounds on frames that are under way.
#pragma once

#include <array>
#include <vector>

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
  /// Each direction of a session counts its frames from 1. A frame with 0 belongs to its
  /// connection, and is never sent again.
  uint64_t sequence = 0;
  uint64_t acknowledged = 0;  ///< The last frame that the sender has taken whole.

  uint64_t frame_bytes() const { return sizeof(FrameHeader) + message_bytes + payload_bytes; }
  /// Against the window. The extra bounds the number of frames, and so of their replies.
  uint64_t cost() const { return frame_bytes() + 1024; }
};

struct Frame {
  Message message;
  FrameHeader header;
};

/// Copying this much costs about as much as the system call that it saves.
inline constexpr size_t kCopiedBytes = 64 << 10;
/// A client waits while its unacknowledged frames cost more than this, or its open reads are
/// longer.
inline constexpr uint64_t kWindowBytes = 32 << 20;
inline constexpr uint64_t kMaxReadBytes = 8 << 20;

template <typename T>
void append_object(std::vector<std::byte>& bytes, const T& object) {
  const std::span added = std::as_bytes(std::span(&object, 1));
  bytes.insert(bytes.end(), added.begin(), added.end());
}

}  // namespace outboard::wire
