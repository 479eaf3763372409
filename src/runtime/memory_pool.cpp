#include "runtime/memory_pool.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace outboard {
namespace {

constexpr uint64_t kLeftToTheDriver = uint64_t{64} << 20;  // It maps memory in large pieces.
constexpr uint64_t kUnbounded = UINT64_MAX / 4;

// Room for what is not accounted: recorded graphs, and a weight's two copies while it is repacked.
uint64_t most_of(uint64_t bytes) { return bytes - bytes / 32; }

uint64_t whole_units(uint64_t bytes) {
  return round_up(std::min(bytes, kUnbounded), kMemoryAlignment);
}

uint64_t less(uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); }

void require_fit(uint64_t limit, const DeviceInfo& info) {
  require(limit <= info.memory_bytes, "a memory limit of {} is more than {} has",
          format_bytes(limit), info.summary());
}

}  // namespace

Reservation::Reservation(Account& account, uint64_t bytes, Claim claim) : account_(&account) {
  grow_to(bytes, claim);
}

Reservation::Reservation(Reservation&& other) noexcept
    : account_(other.account_), bytes_(std::exchange(other.bytes_, 0)) {}

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  shrink_to(0);
  account_ = other.account_;
  bytes_ = std::exchange(other.bytes_, 0);
  return *this;
}

void Reservation::grow_to(uint64_t bytes, Claim claim) {
  if (!try_grow_to(bytes, claim)) account_->pool().refuse(*account_, bytes - bytes_);
}

bool Reservation::try_grow_to(uint64_t bytes, Claim claim) {
  const uint64_t more = less(whole_units(bytes), bytes_);
  if (more > 0 && !account_->pool().try_take(*account_, more, claim)) return false;
  bytes_ += more;
  return true;
}

void Reservation::shrink_to(uint64_t bytes) {
  const uint64_t spare = less(bytes_, whole_units(bytes));
  if (spare > 0) account_->pool().give_back(*account_, spare);
  bytes_ -= spare;
}

Reservation Reservation::split(uint64_t bytes, uint64_t kept) {
  Reservation part(*account_);
  part.bytes_ = std::min(whole_units(bytes), less(bytes_, whole_units(kept)));
  bytes_ -= part.bytes_;
  return part;
}

MemoryPool::MemoryPool(DeviceInfo info, uint64_t limit, Reclaim reclaim)
    : wanted_limit_(limit),
      reclaim_(std::move(reclaim)),
      info_(std::move(info)),
      limit_(limit != 0 ? limit : most_of(info_.memory_bytes)) {
  require_fit(limit, info_);
}

void MemoryPool::attach(std::unique_ptr<Device> device) {
  const uint64_t size = device->info().memory_bytes;

  const std::lock_guard lock(mutex_);
  info_ = device->info();
  limit_ = wanted_limit_ != 0 ? std::min(wanted_limit_, size) : most_of(size);
  device_ = std::move(device);
}

void MemoryPool::detach() {
  const DeviceScope scope = enter();
  device_.reset();
}

void MemoryPool::describe_as(DeviceInfo info) {
  const std::lock_guard lock(mutex_);
  info_ = std::move(info);
}

DeviceInfo MemoryPool::info() const {
  const std::lock_guard lock(mutex_);
  return info_;
}

Account& MemoryPool::account(const std::string& name, std::optional<uint64_t> quota) {
  const std::lock_guard lock(mutex_);
  Account& account = accounts_.try_emplace(name, *this, name).first->second;
  if (quota) account.quota_ = *quota;
  return account;
}

std::vector<AccountStatus> MemoryPool::accounts() const {
  const std::lock_guard lock(mutex_);
  std::vector<AccountStatus> all;
  for (const auto& [name, account] : accounts_) {
    if (!name.empty()) all.push_back({name, account.quota_, account.used_});
  }
  return all;
}

uint64_t MemoryPool::used() const {
  const std::lock_guard lock(mutex_);
  return reserved_;
}

Memory MemoryPool::allocate(uint64_t offset, uint64_t bytes) {
  const uint64_t skipped = offset % kMemoryAlignment;
  Memory memory = device_->allocate(skipped + bytes);
  std::byte* address = memory.get() + skipped;
  committed_ += bytes;
  return {address, [this, bytes, memory = std::move(memory)](std::byte*) mutable {
            committed_ -= bytes;
            memory.reset();
          }};
}

MemoryReport MemoryPool::report(const Account& account, uint64_t own, uint64_t others,
                                bool ask_device) const {
  const std::lock_guard lock(mutex_);
  const Room room = room_for(account, ask_device ? Look::for_newcomer : Look::at_limits);
  const uint64_t total = account.quota_ != 0 ? std::min(account.quota_, limit_) : limit_;
  const uint64_t free = std::min(
      {total, room.in_quota + own, std::min(room.in_limit, room.on_device) + own + others});
  const std::optional<PoolUsage> usage = ask_device ? device_->pool_usage() : std::nullopt;
  const PoolUsage pooled = usage.value_or(PoolUsage{committed_, 0});
  return {.free_bytes = free - free % kMemoryAlignment,
          .total_bytes = total,
          .used_bytes = account.used_,
          .peak_bytes = account.peak_,
          .pooled_bytes = pooled.bytes,
          .pooled_unused_bytes = pooled.unused_bytes};
}

// What has been promised and not yet committed is as good as gone from the device.
MemoryPool::Room MemoryPool::room_for(const Account& account, Look look) const {
  Room room{kUnbounded, less(limit_, reserved_), kUnbounded};
  if (account.quota_ != 0) room.in_quota = less(account.quota_, account.used_);
  if (look != Look::at_limits) {
    const uint64_t promised = less(reserved_, committed_);
    const uint64_t margin = look == Look::for_newcomer ? info_.memory_bytes / 64 : 0;
    room.on_device = less(device_->free_bytes(), promised + margin);
  }
  return room;
}

bool MemoryPool::try_take(Account& account, uint64_t bytes, Claim claim) {
  for (Look look = Look::for_newcomer;;) {
    std::unique_lock lock(mutex_);
    const Room room = room_for(account, look);
    const uint64_t shared = std::min(room.in_limit, room.on_device);
    if (bytes <= std::min(room.in_quota, shared)) {
      account.used_ += bytes;
      account.peak_ = std::max(account.peak_, account.used_);
      reserved_ += bytes;
      return true;
    }
    const bool hopeless = bytes > limit_ || (account.quota_ != 0 && bytes > account.quota_);
    lock.unlock();
    if (hopeless || claim == Claim::spare || look == Look::for_need) return false;
    const bool over_quota = bytes > room.in_quota;
    if (reclaim_(over_quota ? &account : nullptr, bytes - (over_quota ? room.in_quota : shared)))
      continue;
    if (claim != Claim::need) return false;
    look = Look::for_need;
  }
}

void MemoryPool::clear_space_for(uint64_t bytes) {
  for (uint64_t free = 0; (free = device_->free_bytes()) < bytes + kLeftToTheDriver;) {
    if (!reclaim_(nullptr, bytes + kLeftToTheDriver - free)) return;
  }
}

void MemoryPool::refuse(const Account& account, uint64_t bytes, uint64_t free_bytes) const {
  const std::lock_guard lock(mutex_);
  const Room room = room_for(account, Look::for_newcomer);
  const uint64_t least = std::min({room.in_quota, room.in_limit, room.on_device});
  std::string whole = format_bytes(limit_);
  if (least == room.in_quota) {
    whole = fmt::format("the quota of {} for '{}'", format_bytes(account.quota_), account.name_);
  }
  std::string others;
  if (least == room.on_device) {
    const uint64_t taken = less(info_.memory_bytes, device_->free_bytes() + committed_);
    others = fmt::format(", as the driver and other programs hold {}", format_bytes(taken));
  }
  const std::string message =
      fmt::format("cannot allocate {} on {}: {} of {} are free{}", format_bytes(bytes), info_.name,
                  format_bytes(std::max(least, free_bytes)), whole, others);
  if (least == room.in_quota) throw OverQuota(message);
  throw Error(ErrorCode::out_of_memory, message);
}

void MemoryPool::give_back(Account& account, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  account.used_ -= bytes;
  reserved_ -= bytes;
}

}  // namespace outboard
