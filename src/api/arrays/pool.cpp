#include "api/arrays/pool.h"

#include <algorithm>

namespace outboard::arrays {
namespace {

constexpr uint64_t kLargestSmallArray = 2 << 20;
constexpr uint64_t kSmallSlabBytes = 8 << 20;

bool is_large(uint64_t bytes) { return bytes > kLargestSmallArray; }

uint64_t multiple_above(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

uint64_t Pool::padded(uint64_t bytes) { return multiple_above(bytes, kMemoryAlignment); }

uint64_t Pool::slab_for(uint64_t bytes) {
  return is_large(bytes) ? multiple_above(bytes, kLargestSmallArray) : kSmallSlabBytes;
}

std::optional<Region> Pool::take(uint64_t bytes) {
  const uint64_t size = padded(bytes);
  const auto found = gaps_.lower_bound({is_large(bytes), size, 0, 0});
  if (found == gaps_.end()) return {};
  const auto [for_large, gap_bytes, slab, offset] = *found;
  if (for_large != is_large(bytes)) return {};
  remove_gap({slab, offset, gap_bytes});
  add_gap({slab, offset + size, gap_bytes - size});
  return Region{slab, offset, bytes};
}

Region Pool::take_from_new(BufferId slab, uint64_t slab_bytes, uint64_t bytes) {
  slabs_.emplace(slab, Slab{slab_bytes, is_large(bytes)});
  add_gap({slab, padded(bytes), slab_bytes - padded(bytes)});
  return {slab, 0, bytes};
}

void Pool::give_back(Region range) {
  Region gap{range.buffer, range.offset, padded(range.bytes)};
  const auto& gaps = slabs_.at(gap.buffer).gaps;
  if (const auto after = gaps.find(gap.offset + gap.bytes); after != gaps.end()) {
    gap.bytes += after->second;
    remove_gap({gap.buffer, after->first, after->second});
  }
  if (const auto next = gaps.lower_bound(gap.offset); next != gaps.begin()) {
    const auto [offset, bytes] = *std::prev(next);
    if (offset + bytes == gap.offset) {
      remove_gap({gap.buffer, offset, bytes});
      gap = {gap.buffer, offset, bytes + gap.bytes};
    }
  }
  add_gap(gap);
}

std::vector<BufferId> Pool::take_idle_slabs() {
  std::vector<BufferId> idle;
  for (const auto& [id, slab] : slabs_) {
    if (!slab.gaps.empty() && slab.gaps.begin()->second == slab.bytes) idle.push_back(id);
  }
  for (const BufferId id : idle) {
    remove_gap({id, 0, slabs_.at(id).bytes});
    slabs_.erase(id);
  }
  return idle;
}

uint64_t Pool::largest_gap() const {
  uint64_t largest = 0;
  for (const Gap& gap : gaps_) largest = std::max(largest, std::get<1>(gap));
  return largest;
}

void Pool::add_gap(Region gap) {
  if (gap.bytes == 0) return;
  Slab& slab = slabs_.at(gap.buffer);
  slab.gaps.emplace(gap.offset, gap.bytes);
  gaps_.emplace(slab.for_large, gap.bytes, gap.buffer, gap.offset);
  unused_bytes_ += gap.bytes;
}

void Pool::remove_gap(Region gap) {
  Slab& slab = slabs_.at(gap.buffer);
  slab.gaps.erase(gap.offset);
  gaps_.erase({slab.for_large, gap.bytes, gap.buffer, gap.offset});
  unused_bytes_ -= gap.bytes;
}

}  // namespace outboard::arrays
