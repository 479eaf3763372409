#pragma once

#include <optional>
#include <vector>

#include "base/thread_pool.h"
#include "runtime/weight_name.h"

namespace outboard {

/// The weights that a server has listed, and the threads that recognise them, for one load.
class HeldWeights {
 public:
  explicit HeldWeights(std::vector<WeightName> names);

  /// The digest of these bytes, if the server holds them. They are hashed only if it might.
  std::optional<Digest> find(std::span<const std::byte> bytes);

 private:
  std::vector<WeightName> names_;  // Sorted.
  std::vector<uint64_t> sizes_;    // Likewise.
  std::optional<ThreadPool> threads_;
};

}  // namespace outboard
