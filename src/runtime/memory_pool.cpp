#include "runtime/memory_pool.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace outboard {
namespace {

// Room for what is not accounted: recorded graphs, and a weight's two copies while it is repacked.
uint64_t default_limit(const Device& device) {
  const uint64_t free = device.free_bytes();
  return free - free / 32;
}

}  // namespace

MemoryPool::MemoryPool(std::unique_ptr<Device> device, uint64_t limit)
    : device_(std::move(device)), limit_(limit != 0 ? limit : default_limit(*device_)) {
  require(limit <= device_->info().memory_bytes, "a memory limit of {} is more than {} has",
          format_bytes(limit), device_->info().summary());
}

uint64_t MemoryPool::available() const {
  const uint64_t bytes = std::min(limit_ - reserved_, device_->free_bytes());
  return bytes - bytes % kMemoryAlignment;  // What `reserve` would round up to must fit too.
}

Reservation MemoryPool::try_reserve(uint64_t bytes) {
  const uint64_t rounded = bytes > limit_ ? bytes : round_up(bytes, kMemoryAlignment);
  for (uint64_t before = reserved_; rounded <= limit_ - before;) {
    if (reserved_.compare_exchange_weak(before, before + rounded)) {
      return {this, [rounded](MemoryPool* pool) { pool->reserved_ -= rounded; }};
    }
  }
  return nullptr;
}

Reservation MemoryPool::reserve(uint64_t bytes) {
  Reservation reservation = try_reserve(bytes);
  if (!reservation) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} on {}: {} of {} are free",
         format_bytes(bytes), device_->info().name, format_bytes(limit_ - reserved_),
         format_bytes(limit_));
  }
  return reservation;
}

Memory MemoryPool::reserve_and_allocate(uint64_t bytes) {
  Reservation reservation = reserve(bytes);
  const auto both = std::make_shared<std::pair<Reservation, Memory>>(std::move(reservation),
                                                                     device_->allocate(bytes));
  return {both, both->second.get()};
}

}  // namespace outboard
