// Run-length coding for attention masks, which are long runs of two f32 or f16 values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace outboard::wire {

/// `bytes` bytes of a four-byte pattern, repeated and cut off at the end. This is its wire layout.
struct ByteRun {
  uint32_t bytes = 0;
  uint32_t pattern = 0;

  /// Writes the start of the run into `to`, as much as fits, and keeps the rest. Returns how much.
  size_t expand_into(std::span<std::byte> to);
};
static_assert(sizeof(ByteRun) == 8);

/// Replaces `runs` with those of `bytes`, which are fewer than 4 GiB. Returns false unless they
/// take under half the room; on noise it does so after a few hundred bytes.
bool find_runs(std::span<const std::byte> bytes, std::vector<ByteRun>& runs);

}  // namespace outboard::wire
