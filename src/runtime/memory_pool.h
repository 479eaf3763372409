// Who has been promised how much of the device's memory. All of it is safe to use from many
// threads.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/engine_status.h"

namespace outboard {

class Account;
class MemoryPool;

/// Tells an account's lack of memory from the device's.
class OverQuota : public Error {
 public:
  explicit OverQuota(const std::string& message) : Error(ErrorCode::out_of_memory, message) {}
};

/// How hard a reservation is pressed. The device's last bytes are kept for clients that are
/// running.
enum class Claim : uint8_t {
  spare,     ///< Takes only what is free.
  newcomer,  ///< Also moves idle weights and absent clients off the device.
  need,      ///< And then takes the last bytes.
};

/// A share of an account's quota and of the device, given back on destruction. Its size is in whole
/// units of kMemoryAlignment. One thread at a time.
class Reservation {
 public:
  explicit Reservation(Account& account) : account_(&account) {}
  /// Throws out_of_memory with the figures.
  Reservation(Account& account, uint64_t bytes, Claim claim = Claim::newcomer);
  Reservation(Reservation&& other) noexcept;
  Reservation& operator=(Reservation&& other) noexcept;
  ~Reservation() { shrink_to(0); }

  Account& account() const { return *account_; }
  uint64_t bytes() const { return bytes_; }
  /// Throws out_of_memory with the figures. Never shrinks.
  void grow_to(uint64_t bytes, Claim claim = Claim::newcomer);
  bool try_grow_to(uint64_t bytes, Claim claim = Claim::newcomer);
  /// Never grows.
  void shrink_to(uint64_t bytes);
  /// Hands over all that lies beyond `kept`, but at most `bytes`.
  Reservation split(uint64_t bytes, uint64_t kept);

 private:
  Account* account_;
  uint64_t bytes_ = 0;
};

/// The workspaces of one token.
class Account {
 public:
  Account(MemoryPool& pool, std::string name) : pool_(pool), name_(std::move(name)) {}

  MemoryPool& pool() const { return pool_; }
  /// Empty for workspaces without an account.
  const std::string& name() const { return name_; }

 private:
  friend class MemoryPool;
  MemoryPool& pool_;
  std::string name_;
  uint64_t quota_ = 0;  // These three under the pool's lock.
  uint64_t used_ = 0;
  uint64_t peak_ = 0;
};

/// The device, while it is held, and the accounts that draw on it.
class MemoryPool {
 public:
  /// Frees some memory, of one account or with null of any. False if it could not.
  using Reclaim = std::function<bool(const Account* account, uint64_t bytes)>;

  /// A limit of 0 means most of the device. Throws if the device is smaller than the limit.
  MemoryPool(DeviceInfo info, uint64_t limit, Reclaim reclaim);

  // These two need the pool to themselves, with nothing reserved.
  void attach(std::unique_ptr<Device> device);
  void detach();
  /// Names the device that is not attached.
  void describe_as(DeviceInfo info);

  bool is_attached() const { return device_ != nullptr; }
  Device& device() const { return *device_; }
  DeviceScope enter() const { return device_ ? device_->enter() : DeviceScope(); }
  DeviceInfo info() const;

  /// Without a quota, it keeps the one that it has.
  Account& account(const std::string& name, std::optional<uint64_t> quota = {});
  /// With the figures that the pool knows.
  std::vector<AccountStatus> accounts() const;
  uint64_t used() const;

  /// Memory whose address is congruent to `offset` modulo kMemoryAlignment. Reserve it first.
  Memory allocate(uint64_t offset, uint64_t bytes);

  /// Moves others aside, if it can, for a copy that lasts a moment and is charged to nobody.
  void clear_space_for(uint64_t bytes);

  /// What the account could reserve if `own` bytes of its reservations and `others` bytes of other
  /// accounts' were given back. `ask_device` also looks at what other programs have left.
  MemoryReport report(const Account& account, uint64_t own, uint64_t others, bool ask_device) const;
  /// Throws out_of_memory with the figures. At least `free_bytes` count as free.
  [[noreturn]] void refuse(const Account& account, uint64_t bytes, uint64_t free_bytes = 0) const;

 private:
  friend class Reservation;
  struct Room {
    uint64_t in_quota;
    uint64_t in_limit;
    uint64_t on_device;
  };

  enum class Look : uint8_t { at_limits, for_newcomer, for_need };

  Room room_for(const Account& account, Look look) const;
  bool try_take(Account& account, uint64_t bytes, Claim claim);

  void give_back(Account& account, uint64_t bytes);

  const uint64_t wanted_limit_;
  const Reclaim reclaim_;
  std::unique_ptr<Device> device_;
  std::atomic<uint64_t> committed_{0};

  mutable std::mutex mutex_;
  DeviceInfo info_;
  uint64_t limit_;
  uint64_t reserved_ = 0;
  std::map<std::string, Account> accounts_;
};

}  // namespace outboard
