// An input of fuzz_graph is the length of a Prepare message in 8 bytes, the message, and the first
// bytes of the data buffer.
#pragma once

#include <cstdint>

namespace outboard::fuzz {

inline constexpr uint64_t kDataBytes = 64 << 10;
inline constexpr uint64_t kWeightBytes = 256 << 10;

}  // namespace outboard::fuzz
