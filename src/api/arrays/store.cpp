#include "api/arrays/store.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/border.h"

namespace outboard::arrays {
namespace {

constexpr uint64_t kConstantPitch = 16;
constexpr size_t kConstantSlots = 2 * Store::kConstantsPerGraph;
constexpr size_t kMaxIdleImports = 256;

}  // namespace

Lease::~Lease() {
  const std::shared_ptr<Returns> returns = returns_.lock();
  if (!returns) return;
  const std::lock_guard lock(returns->mutex);
  returns->holdings.splice(returns->holdings.end(), holding_);
}

template <typename Action>
auto Store::with_room(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
  }
  free_idle_slabs();
  return action();
}

Region Store::take_from_pool(uint64_t bytes) {
  if (const std::optional<Region> range = pool_.take(bytes)) return *range;
  // Or arrays that keep growing would leave a trail of slabs that are too small.
  if (pool_.unused_bytes() > peak_bytes_) free_idle_slabs();
  uint64_t slab_bytes = Pool::slab_for(bytes);
  bool is_short = false;
  const BufferId slab = with_room([&] {
    if (std::exchange(is_short, true)) slab_bytes = Pool::padded(bytes);
    return workspace_->allocate(slab_bytes);
  });
  return pool_.take_from_new(slab, slab_bytes, bytes);
}

std::unique_ptr<Lease> Store::lease(Holding holding) {
  if (holding.origin != Holding::Origin::borrowed) in_use_bytes_ += holding.region.bytes;
  peak_bytes_ = std::max(peak_bytes_, in_use_bytes_);
  return std::make_unique<Lease>(std::move(holding), returns_);
}

std::unique_ptr<Lease> Store::allocate(uint64_t bytes) {
  return lease({Holding::Origin::pool, take_from_pool(bytes)});
}

std::unique_ptr<Lease> Store::allocate_weight(uint64_t bytes) {
  const BufferId buffer = with_room([&] { return workspace_->allocate(bytes); });
  return lease({Holding::Origin::weight, {buffer, 0, bytes}});
}

std::unique_ptr<Lease> Store::borrow(Memory memory, uint64_t bytes) {
  const ImportKey key{memory.get(), bytes};
  auto found = imports_.find(key);
  if (found == imports_.end()) {
    if (idle_imports_ > kMaxIdleImports) free_idle_imports();
    const Memory unowned(memory.get(), [](std::byte* /*address*/) {});
    const Region region = workspace_->border().import_memory({.address = unowned, .bytes = bytes});
    found = imports_.emplace(key, Import{region}).first;
    ++idle_imports_;
  }
  if (found->second.leases++ == 0) --idle_imports_;
  return lease({Holding::Origin::borrowed, found->second.region, std::move(memory)});
}

void Store::lend(Lease& lease) {
  auto& [origin, region, shared] = lease.holding_.front();
  if (shared) return;
  Memory& whole = exports_[region.buffer];
  if (!whole) {
    const bool is_pooled = origin == Holding::Origin::pool;
    whole = workspace_->border().export_memory(
        {region.buffer, 0, is_pooled ? pool_.slab_bytes(region.buffer) : region.bytes});
  }
  shared = Memory(whole, whole.get() + region.offset);
}

void Store::begin_graph() {
  if (constants_.size() + kConstantsPerGraph > kConstantSlots) constants_.clear();
}

Region Store::constant(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (const auto found = constants_.find(bits); found != constants_.end()) return found->second;
  if (!constant_table_) constant_table_ = take_from_pool(kConstantSlots * kConstantPitch);
  const Region slot{constant_table_->buffer,
                    constant_table_->offset + constants_.size() * kConstantPitch, sizeof value};
  workspace_->write(slot, std::as_bytes(std::span(&value, 1)));
  return constants_[bits] = slot;
}

void Store::run(const Graph& graph) {
  with_room([&] { workspace_->run(plans_.plan_for(graph)); });
}

void Store::collect() {
  std::list<Holding> ended;
  {
    const std::lock_guard lock(returns_->mutex);
    ended.swap(returns_->holdings);
  }
  // The books come first, since a call of the workspace may throw.
  const size_t first_new = retiring_.size();
  bool was_any_lent = false;
  for (Holding& holding : ended) {
    if (holding.origin == Holding::Origin::borrowed) {
      if (--imports_.at({holding.shared.get(), holding.region.bytes}).leases == 0) ++idle_imports_;
      retiring_.push_back({0, std::move(holding.shared)});
      continue;
    }
    was_any_lent |= std::exchange(holding.shared, nullptr) != nullptr;
    in_use_bytes_ -= holding.region.bytes;
    if (holding.origin == Holding::Origin::pool) pool_.give_back(holding.region);
  }
  if (was_any_lent) workspace_->border().follow(NativeStream{});
  if (retiring_.size() > first_new) {
    const FenceId fence = workspace_->fence();
    for (size_t i = first_new; i < retiring_.size(); ++i) retiring_[i].last_use = fence;
  }
  for (const Holding& holding : ended) {
    if (holding.origin == Holding::Origin::weight) free_buffer(holding.region.buffer);
  }
  while (!retiring_.empty() && workspace_->poll(retiring_.front().last_use)) retiring_.pop_front();
}

void Store::trim() {
  plans_.clear();
  constants_.clear();
  if (constant_table_) pool_.give_back(*std::exchange(constant_table_, std::nullopt));
  free_idle_imports();
  free_idle_slabs();
  // A workspace lets go of its graphs' working memory when a buffer is freed and no plan is left.
  workspace_->free(workspace_->allocate(0));
}

MemoryUse Store::use() const {
  const auto unused = static_cast<double>(pool_.unused_bytes());
  return {in_use_bytes_, peak_bytes_, pool_.unused_bytes(),
          unused > 0 ? 1 - static_cast<double>(pool_.largest_gap()) / unused : 0};
}

void Store::free_buffer(BufferId buffer) {
  plans_.forget(buffer);
  exports_.erase(buffer);
  workspace_->free(buffer);
}

void Store::free_idle_slabs() {
  for (const BufferId slab : pool_.take_idle_slabs()) free_buffer(slab);
}

void Store::free_idle_imports() {
  for (auto it = imports_.begin(); it != imports_.end();) {
    if (it->second.leases > 0) {
      ++it;
      continue;
    }
    const BufferId buffer = it->second.region.buffer;
    it = imports_.erase(it);
    --idle_imports_;
    free_buffer(buffer);
  }
}

}  // namespace outboard::arrays
