#pragma once

#include <compare>

#include "base/hash.h"
#include "runtime/workspace.h"

namespace outboard {

/// What a client and a server call one tensor's bytes. The size lets a client skip hashing a tensor
/// that cannot be held.
struct WeightName {
  Digest digest{};
  uint64_t bytes = 0;

  auto operator<=>(const WeightName&) const = default;
};

/// Of one account. Further weights are not shared or stored.
inline constexpr size_t kMaxNamedWeights = 1 << 15;

/// Whether a weight here gets a name. A shared copy has one alignment, and a tiny one saves
/// nothing.
inline bool can_be_named(Region region) {
  return region.offset % kMemoryAlignment == 0 && region.bytes >= 256;
}

}  // namespace outboard
