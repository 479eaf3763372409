#pragma once

#include <map>
#include <memory>

#include "runtime/weight.h"

namespace outboard {

/// A reserved range of bytes, backed piece by piece. Each piece, an extent, is ordinary memory or a
/// weight; what lies between them reads as zeros and costs nothing. A buffer without weights is
/// committed whole at first use, and a model's buffer is nothing but its weights.
///
/// An address handed out is congruent to its offset modulo kMemoryAlignment, so alignment can be
/// judged from a graph alone. Ranges are not empty, and the caller has checked them.
class Buffer {
 public:
  Buffer(MemoryPool& pool, Stream& stream, uint64_t bytes);

  uint64_t size() const { return size_; }
  /// Counts the changes that have made addresses handed out before invalid.
  uint64_t moves() const { return moves_; }

  /// Contiguous memory for the range. Weights that it touches become ordinary memory.
  std::byte* for_writing(uint64_t offset, uint64_t bytes);
  /// The same, but a range inside one weight leaves that weight as it is.
  std::byte* for_reading(uint64_t offset, uint64_t bytes);
  /// The weight that is exactly this range, if any.
  Weight* weight_at(uint64_t offset, uint64_t bytes);

  void write_weight(uint64_t offset, uint64_t bytes, const ByteSource& source);
  void mark_weight(uint64_t offset, uint64_t bytes);

  /// These change nothing in how the buffer is backed.
  void download(uint64_t offset, uint64_t bytes, const ByteSink& sink) const;
  void copy_out(uint64_t offset, uint64_t bytes, std::byte* to) const;

 private:
  /// Weights that are marked later split an ordinary extent, and the parts share its allocation.
  struct Allocation {
    uint64_t bytes;
    uint64_t live_bytes;
    Reservation while_split;  ///< Pays for the dead bytes, and for compacting the live ones.
  };
  struct Extent {
    uint64_t bytes = 0;
    std::shared_ptr<Weight> weight;
    Memory memory;  // Without a weight: the extent's first byte.
    std::shared_ptr<Allocation> allocation;
  };
  using Extents = std::map<uint64_t, Extent>;

  Extents::const_iterator first_ending_after(uint64_t offset) const;
  const Extents::value_type* containing(uint64_t offset, uint64_t bytes) const;
  bool is_too_fragmented() const;
  bool can_hold_weight(uint64_t offset, uint64_t bytes);
  Extent ordinary_copy(uint64_t offset, uint64_t bytes);
  void install_weight(uint64_t offset, uint64_t bytes, Memory memory);
  void replace(uint64_t offset, const Extent& extent);
  void clear_range(uint64_t offset, uint64_t bytes);
  void compact(const Allocation& allocation);
  /// Calls `visit(address, bytes)` for each piece of the range; the address is null for a gap.
  template <typename Visitor>
  void for_each_piece(uint64_t offset, uint64_t bytes, const Visitor& visit) const;

  MemoryPool& pool_;
  Stream& stream_;
  uint64_t size_;
  Reservation reservation_;
  Extents extents_;
  uint64_t moves_ = 0;
};

}  // namespace outboard
