#pragma once

#include "runtime/memory_pool.h"

namespace outboard {

/// Device memory whose address is congruent to `offset` modulo kMemoryAlignment.
Memory allocate_congruent(Device& device, uint64_t offset, uint64_t bytes);

/// One tensor's immutable bytes on a device: as they came, repacked for the matmul kernels, or
/// both. Its buffer's reservation pays for one copy, and it reserves what it needs beyond that.
class Weight {
 public:
  Weight(MemoryPool& pool, Memory plain, uint64_t bytes);

  /// The bytes as they came. Unpacks them first, and keeps them, if only the packed copy is left.
  std::byte* plain(Stream& stream);
  /// The bytes as they came, in memory that may be the caller's alone.
  Memory borrow_plain(Stream& stream) const;

  /// Repacks the bytes as this matrix, unless the device declines, the quota is spent, or they are
  /// packed as another. The plain copy goes, unless `plain` has handed out its address.
  bool pack(Stream& stream, const Layout& layout);
  std::byte* packed() const { return packed_.get(); }

 private:
  MemoryPool& pool_;
  uint64_t bytes_;
  uint64_t misalignment_;
  Memory plain_;
  bool plain_in_use_ = false;
  Memory packed_;
  Layout packed_layout_;
  Reservation padding_;
  Reservation second_copy_;
};

}  // namespace outboard
