#pragma once

#include <deque>
#include <set>
#include <unordered_map>

#include "runtime/weights/loader.h"

namespace outboard {

/// How many references to each named weight a workspace holds.
using WeightUses = std::unordered_map<const Weight*, long>;

/// The named weights of all accounts, in three tiers. The device has those in use and, until their
/// memory is wanted, idle ones. The disk gets a copy of each in the background. Host memory has
/// only those that are needed, have left the device, and found no room on the disk.
///
/// Safe to use from many threads. All but the const calls, `list` and `seal_one` need the device.
class WeightStore {
 public:
  /// An empty folder keeps nothing on disk.
  WeightStore(MemoryPool& pool, HostMemory& host, const std::filesystem::path& folder,
              uint64_t disk_limit);

  ThreadPool& threads() { return loader_.threads(); }

  /// The weights that it names are kept while it lives.
  struct Listing {
    std::vector<WeightName> names;
    std::vector<std::shared_ptr<Blob>> blobs;
    std::optional<File> lock;
  };
  Listing list(const Account& account);

  /// Given the bytes that a new weight must reserve. It may evict, so it runs under no lock.
  using Pay = std::function<Reservation(uint64_t bytes)>;
  /// Names an upload. If the account has such a weight already, that one is returned in its place.
  /// Null if the account has too many.
  std::shared_ptr<Weight> add(Account& account, const WeightName& name, const Memory& plain,
                              const Pay& pay);
  /// These two return a weight that may still have to be loaded. Throws if there is no such name.
  std::shared_ptr<Weight> bind(Account& account, const WeightName& name, const Pay& pay);
  std::shared_ptr<Weight> revive(const std::shared_ptr<Blob>& blob);
  /// A weight whose stored copy is damaged stays unloaded, and throws when it is used.
  void load(std::vector<std::shared_ptr<Weight>> weights);

  struct Eviction {
    uint64_t freed_bytes = 0;
    bool host_is_full = false;  ///< And so a weight that is needed has stayed.
  };
  /// Takes idle weights off the device, the least recently bound first, of one account or with null
  /// of any.
  Eviction evict(const Account* account, uint64_t bytes);

  /// Makes sure that each weight that is needed has a copy off the device. Throws out_of_memory.
  void secure_all();
  /// After `secure_all`, when no workspace is on the device.
  void leave_device();
  /// Frees the host copies of weights that are on the device.
  void trim_host();

  /// Writes the next new weight to the disk. False if there was none.
  bool save_one();
  /// Gives weights that found no room another try, since a listing that kept the room has ended.
  void retry_saving();

  bool seal_one() { return disk_ && disk_->seal_one(); }

  /// The weights that would be idle if the workspaces with `absent` uses left: the account's own,
  /// and others'. While `mine` is empty, all of its own count.
  struct Spare {
    uint64_t own = 0;
    uint64_t others = 0;
  };
  Spare spare(const Account& account, const WeightUses& mine, const WeightUses& absent) const;
  void report(EngineStatus& status) const;

 private:
  using Key = std::pair<const Account*, WeightName>;
  struct Entry {
    std::weak_ptr<Blob> blob;
    std::shared_ptr<Weight> weight;  ///< Idle while this is the only reference.
    uint64_t last_use = 0;
  };

  struct Counts {
    uint64_t hits = 0;
    uint64_t hit_bytes = 0;
    uint64_t misses = 0;
    uint64_t miss_bytes = 0;
  };

  std::shared_ptr<Weight> find_weight(const Key& key);
  std::vector<std::shared_ptr<Weight>> all_weights();
  std::shared_ptr<Blob> find_blob(Account& account, const WeightName& name, bool make);
  std::shared_ptr<Weight> insert(const std::shared_ptr<Blob>& blob, const Memory& plain,
                                 const Pay& pay);
  void count(const Account& account, const WeightName& name, bool hit);
  Stream& save_stream();
  bool save(const Weight& weight);
  static bool is_at_risk(const Weight& weight);
  void secure(const Weight& weight);

  MemoryPool& pool_;
  HostMemory& host_;
  WeightLoader loader_;
  std::optional<DiskCache> disk_;

  // Held while the store itself refers to a weight, so that an idle one is not taken to be in use.
  std::mutex save_mutex_;
  std::unique_ptr<Stream> save_stream_;

  mutable std::mutex mutex_;
  std::map<Key, Entry> entries_;
  std::deque<Key> unsaved_;
  std::set<Key> refused_;  // By the disk, for lack of room.
  const Weight* being_saved_ = nullptr;
  std::map<std::string, Counts> counts_;
  uint64_t uses_ = 0;
};

}  // namespace outboard
