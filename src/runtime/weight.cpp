#include "runtime/weight.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace outboard {

Memory allocate_congruent(Device& device, uint64_t offset, uint64_t bytes) {
  const uint64_t skipped = offset % kMemoryAlignment;
  const Memory memory = device.allocate(skipped + bytes);
  return {memory, memory.get() + skipped};
}

Weight::Weight(MemoryPool& pool, Memory plain, uint64_t bytes)
    : pool_(pool),
      bytes_(bytes),
      misalignment_(reinterpret_cast<uintptr_t>(plain.get()) % kMemoryAlignment),
      plain_(std::move(plain)) {}

std::byte* Weight::plain(Stream& stream) {
  if (!plain_) {
    second_copy_ = pool_.reserve(bytes_);
    plain_ = borrow_plain(stream);
  }
  plain_in_use_ = true;
  return plain_.get();
}

Memory Weight::borrow_plain(Stream& stream) const {
  if (plain_) return plain_;
  Memory plain = allocate_congruent(pool_.device(), misalignment_, bytes_);
  stream.unpack(plain.get(), packed_.get(), packed_layout_);
  return plain;
}

bool Weight::pack(Stream& stream, const Layout& layout) {
  if (packed_) return packed_layout_ == layout;
  const uint64_t packed_bytes = pool_.device().packed_bytes(layout);
  if (packed_bytes == 0) return false;
  Reservation padding = pool_.try_reserve(packed_bytes - std::min(packed_bytes, bytes_));
  Reservation second_copy = pool_.try_reserve(plain_in_use_ ? bytes_ : 0);
  if (!padding || !second_copy) {
    log::warn("no memory to repack {}: products with it will be slow", to_string(layout));
    return false;
  }
  Memory packed = pool_.device().allocate(packed_bytes);
  stream.pack(packed.get(), plain_.get(), layout);
  stream.synchronize();
  packed_ = std::move(packed);
  packed_layout_ = layout;
  padding_ = std::move(padding);
  second_copy_ = std::move(second_copy);
  if (!plain_in_use_) plain_.reset();
  return true;
}

}  // namespace outboard
