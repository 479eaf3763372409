#include "runtime/weight.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace outboard {
namespace {

// The same bytes may serve as matrices of several shapes, but not of very many.
constexpr size_t kMaxPackedCopies = 4;

}  // namespace

Weight::Weight(Account& account, uint64_t bytes, Memory plain, std::shared_ptr<Blob> blob,
               Reservation reservation)
    : account_(account),
      bytes_(bytes),
      misalignment_(reinterpret_cast<uintptr_t>(plain.get()) % kMemoryAlignment),
      blob_(std::move(blob)),
      first_copy_(std::move(reservation)),
      plain_(std::move(plain)) {}

uint64_t Weight::reserved_bytes() const {
  const std::lock_guard lock(mutex_);
  uint64_t bytes = first_copy_.bytes();
  for (const Reservation& copy : further_copies_) bytes += copy.bytes();
  return bytes;
}

bool Weight::is_loaded() const {
  const std::lock_guard lock(mutex_);
  return plain_ || !packed_.empty();
}

void Weight::load_from(Memory plain) {
  const std::lock_guard lock(mutex_);
  if (!plain_ && packed_.empty()) plain_ = std::move(plain);
}

std::byte* Weight::plain(Stream& stream) {
  const std::lock_guard changing(change_mutex_);
  std::unique_lock lock(mutex_);
  if (!plain_) {
    lock.unlock();
    Reservation second_copy(account_, bytes_, Claim::need);
    Memory plain = borrow_plain(stream);
    stream.synchronize();
    lock.lock();
    plain_ = std::move(plain);
    further_copies_.push_back(std::move(second_copy));
  }
  plain_in_use_ = true;
  return plain_.get();
}

Memory Weight::borrow_plain(Stream& stream) const {
  const std::lock_guard lock(mutex_);
  if (plain_) return plain_;
  require(!packed_.empty(),
          "the stored copy of a weight was damaged, and has been removed: load the model again");
  Memory plain = account_.pool().allocate(misalignment_, bytes_);
  stream.unpack(plain.get(), packed_[0].memory.get(), packed_[0].layout);
  return plain;
}

void Weight::download(Stream& stream, const ByteSink& sink) const {
  const Memory plain = borrow_plain(stream);
  finish_after(stream, [&] { stream.download(plain.get(), bytes_, sink); });
}

bool Weight::pack(Stream& stream, const Layout& layout) {
  const std::lock_guard changing(change_mutex_);
  if (packed(layout) != nullptr) return true;
  MemoryPool& pool = account_.pool();
  const uint64_t packed_bytes = pool.device().packed_bytes(layout);
  if (packed_bytes == 0 || packed_.size() == kMaxPackedCopies) return false;
  const bool replaces_plain = packed_.empty() && !plain_in_use_;
  Reservation more(account_);
  if (!more.try_grow_to(packed_bytes - std::min(packed_bytes, replaces_plain ? bytes_ : 0),
                        Claim::need)) {
    log::warn("no memory to repack {}: products with it will be slow", to_string(layout));
    return false;
  }
  pool.clear_space_for(packed_bytes + (packed_.empty() ? 0 : bytes_));
  Memory memory = pool.allocate(0, packed_bytes);
  const Memory plain = borrow_plain(stream);
  stream.pack(memory.get(), plain.get(), layout);
  stream.synchronize();
  const std::lock_guard lock(mutex_);
  packed_.push_back({layout, std::move(memory)});
  further_copies_.push_back(std::move(more));
  if (replaces_plain) plain_.reset();
  return true;
}

std::byte* Weight::packed(const Layout& layout) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(packed_, layout, &Packed::layout);
  return found != packed_.end() ? found->memory.get() : nullptr;
}

}  // namespace outboard
