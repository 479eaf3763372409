#pragma once

#include <span>
#include <vector>

#include "plan/step.h"

namespace outboard {

inline constexpr uint64_t kScratchAlignment = 256;
inline constexpr uint64_t kNeverStored = UINT64_MAX;

struct Placement {
  std::vector<uint64_t> offsets;  ///< Of each temporary in scratch memory, or kNeverStored.
  uint64_t bytes = 0;
};

/// Two temporaries share bytes only if the last step to use one comes before the other's first, or
/// is an unfused in-place operation from the one to the other.
Placement place(const Graph& graph, std::span<const Step> steps);

}  // namespace outboard
