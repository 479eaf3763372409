#pragma once

#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "runtime/workspace.h"

namespace outboard::arrays {

/// Hands out ranges of a few large buffers, its slabs, because a new buffer costs a round trip and
/// freeing one waits for the device. It only keeps the books. Small arrays have slabs of their own,
/// or one that lives long would keep a large slab from being freed.
class Pool {
 public:
  /// What a range takes of its slab.
  static uint64_t padded(uint64_t bytes);
  /// The slab to add when a range of this size finds no gap.
  static uint64_t slab_for(uint64_t bytes);

  /// From the smallest gap that fits.
  std::optional<Region> take(uint64_t bytes);
  /// Adds a slab, and takes its start.
  Region take_from_new(BufferId slab, uint64_t slab_bytes, uint64_t bytes);
  void give_back(Region range);
  /// Forgets the slabs that hold nothing, and returns them to be freed.
  std::vector<BufferId> take_idle_slabs();

  uint64_t slab_bytes(BufferId slab) const { return slabs_.at(slab).bytes; }
  uint64_t unused_bytes() const { return unused_bytes_; }
  uint64_t largest_gap() const;

 private:
  struct Slab {
    uint64_t bytes;
    bool for_large;
    std::map<uint64_t, uint64_t> gaps;  ///< Sizes by offset. No two touch.
  };
  /// Whether it is for large arrays, its size, its slab and its offset.
  using Gap = std::tuple<bool, uint64_t, BufferId, uint64_t>;

  void add_gap(Region gap);
  void remove_gap(Region gap);

  std::map<BufferId, Slab> slabs_;
  std::set<Gap> gaps_;
  uint64_t unused_bytes_ = 0;
};

}  // namespace outboard::arrays
