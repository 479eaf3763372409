#include "runtime/weights/store.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/text.h"

namespace outboard {

WeightStore::WeightStore(MemoryPool& pool, HostMemory& host, const std::filesystem::path& folder,
                         uint64_t disk_limit)
    : pool_(pool), host_(host), loader_(pool) {
  if (folder.empty()) return;
  disk_.emplace(folder, disk_limit, [this](const File& file, const WeightName& name) {
    return loader_.verify(file, name);
  });
}

WeightStore::Listing WeightStore::list(const Account& account) {
  Listing listing;
  {
    // Memory first: a weight may move from there to the disk meanwhile, but not back.
    const std::lock_guard lock(mutex_);
    std::erase_if(entries_, [](const auto& item) { return item.second.blob.expired(); });
    for (const auto& [key, entry] : entries_) {
      std::shared_ptr<Blob> blob = key.first == &account ? entry.blob.lock() : nullptr;
      if (!blob || !((entry.weight && entry.weight->is_loaded()) || blob->copies().exist()))
        continue;
      listing.names.push_back(key.second);
      listing.blobs.push_back(std::move(blob));
    }
  }
  listing.names.resize(std::min(listing.names.size(), kMaxNamedWeights));
  if (!disk_) return listing;
  DiskCache::Listing on_disk = disk_->list(account.name());
  const auto in_memory = std::ssize(listing.names);
  for (const WeightName& name : on_disk.names) {
    if (listing.names.size() < kMaxNamedWeights &&
        !std::binary_search(listing.names.begin(), listing.names.begin() + in_memory, name))
      listing.names.push_back(name);
  }
  listing.lock = std::move(on_disk.lock);
  return listing;
}

std::shared_ptr<Weight> WeightStore::add(Account& account, const WeightName& name,
                                         const Memory& plain, const Pay& pay) {
  count(account, name, /*hit=*/false);
  {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= kMaxNamedWeights) {
      std::erase_if(entries_, [](const auto& item) { return item.second.blob.expired(); });
      const auto is_own = [&](const auto& item) { return item.first.first == &account; };
      if (std::cmp_greater_equal(std::ranges::count_if(entries_, is_own), kMaxNamedWeights))
        return nullptr;
    }
  }
  std::shared_ptr<Weight> weight = insert(find_blob(account, name, /*make=*/true), plain, pay);
  weight->load_from(plain);  // It may have been bound and not loaded yet, or found damaged.
  const std::lock_guard lock(mutex_);
  if (disk_) unsaved_.emplace_back(&account, name);
  return weight;
}

std::shared_ptr<Weight> WeightStore::bind(Account& account, const WeightName& name,
                                          const Pay& pay) {
  const std::shared_ptr<Blob> blob = find_blob(account, name, /*make=*/false);
  require(blob != nullptr, "no weight of {} is held by the name {}: load the model again",
          format_bytes(name.bytes), to_hex(name.digest));
  std::shared_ptr<Weight> weight = insert(blob, nullptr, pay);
  count(account, name, /*hit=*/true);
  if (!disk_) return weight;
  disk_->note_use(account.name(), name.digest);
  const Blob::Copies copies = blob->copies();
  const std::lock_guard lock(mutex_);
  if (!copies.file || !copies.file->is_unchanged()) refused_.emplace(&account, name);
  return weight;
}

std::shared_ptr<Weight> WeightStore::revive(const std::shared_ptr<Blob>& blob) {
  return insert(blob, nullptr, [&](uint64_t bytes) { return Reservation(blob->account, bytes); });
}

void WeightStore::load(std::vector<std::shared_ptr<Weight>> weights) {
  for (const auto& weight : loader_.load(std::move(weights))) {
    Blob& blob = *weight->blob();
    if (!blob.copies().file) continue;
    log::error("the cached weight {} is damaged: clients that use it must load their model again",
               to_hex(blob.name.digest));
    disk_->remove(blob.account.name(), blob.name.digest);
    blob.set_file(std::nullopt);
  }
}

WeightStore::Eviction WeightStore::evict(const Account* account, uint64_t bytes) {
  const std::lock_guard saving(save_mutex_);
  std::vector<std::pair<uint64_t, Key>> idle;
  std::unique_lock lock(mutex_);
  for (const auto& [key, entry] : entries_) {
    if (entry.weight.use_count() == 1 && (account == nullptr || key.first == account))
      idle.emplace_back(entry.last_use, key);
  }
  lock.unlock();
  std::ranges::sort(idle);
  Eviction outcome;
  for (auto next = idle.begin(); next != idle.end() && outcome.freed_bytes < bytes; ++next) {
    const std::shared_ptr<Weight> weight = find_weight(next->second);
    try {
      secure(*weight);
    } catch (const HostIsFull&) {
      outcome.host_is_full = true;
      continue;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      continue;
    }
    const std::lock_guard again(mutex_);
    // Someone may have bound or listed it meanwhile.
    if (weight.use_count() > 2 || is_at_risk(*weight)) continue;
    entries_.at(next->second).weight.reset();
    outcome.freed_bytes += weight->reserved_bytes();
  }
  return outcome;
}

void WeightStore::secure_all() {
  const std::lock_guard saving(save_mutex_);
  for (const auto& weight : all_weights()) secure(*weight);
}

void WeightStore::leave_device() {
  save_stream_.reset();
  loader_.close_streams();
  const std::vector<std::shared_ptr<Weight>> freed_after_the_lock = all_weights();
  const std::lock_guard lock(mutex_);
  for (auto& [key, entry] : entries_) entry.weight.reset();
  unsaved_.clear();
  refused_.clear();
}

void WeightStore::trim_host() {
  const std::lock_guard saving(save_mutex_);
  for (const auto& weight : all_weights()) {
    if (weight->is_loaded()) weight->blob()->set_host({});
  }
}

bool WeightStore::save_one() {
  const std::lock_guard saving(save_mutex_);
  std::unique_lock lock(mutex_);
  if (unsaved_.empty()) return false;
  const Key key = unsaved_.front();
  const auto found = entries_.find(key);
  std::shared_ptr<Weight> weight = found != entries_.end() ? found->second.weight : nullptr;
  being_saved_ = weight.get();
  lock.unlock();
  const bool settled = !weight || save(*weight);
  lock.lock();
  weight.reset();
  being_saved_ = nullptr;
  unsaved_.pop_front();
  if (!settled) refused_.insert(key);
  return true;
}

void WeightStore::retry_saving() {
  const std::lock_guard lock(mutex_);
  unsaved_.insert(unsaved_.end(), refused_.begin(), refused_.end());
  refused_.clear();
}

WeightStore::Spare WeightStore::spare(const Account& account, const WeightUses& mine,
                                      const WeightUses& absent) const {
  const std::lock_guard lock(mutex_);
  Spare spare;
  for (const auto& [key, entry] : entries_) {
    const Weight* weight = entry.weight.get();
    if (weight == nullptr || mine.contains(weight)) continue;
    const auto found = absent.find(weight);
    const long passing = (found != absent.end() ? found->second : 0) + long{weight == being_saved_};
    const bool own = key.first == &account;
    if ((own && mine.empty()) || entry.weight.use_count() <= 1 + passing)
      (own ? spare.own : spare.others) += weight->reserved_bytes();
  }
  return spare;
}

void WeightStore::report(EngineStatus& status) const {
  if (disk_) {
    status.cache_folder = disk_->folder().string();
    status.cache_bytes = disk_->bytes();
    status.cache_limit_bytes = disk_->limit();
  }
  const std::lock_guard lock(mutex_);
  status.unsaved_weights = unsaved_.size();
  for (AccountStatus& account : status.accounts) {
    if (const auto found = counts_.find(account.name); found != counts_.end()) {
      const Counts& counts = found->second;
      account.weight_hits = counts.hits;
      account.weight_hit_bytes = counts.hit_bytes;
      account.weight_misses = counts.misses;
      account.weight_miss_bytes = counts.miss_bytes;
    }
    for (const auto& [key, entry] : entries_) {
      if (entry.weight && key.first->name() == account.name)
        account.weight_bytes += entry.weight->reserved_bytes();
    }
  }
}

std::shared_ptr<Weight> WeightStore::find_weight(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  return found != entries_.end() ? found->second.weight : nullptr;
}

std::vector<std::shared_ptr<Weight>> WeightStore::all_weights() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Weight>> weights;
  for (const auto& [key, entry] : entries_) {
    if (entry.weight) weights.push_back(entry.weight);
  }
  return weights;
}

// Null if it is neither in memory nor on the disk, unless `make` is set.
std::shared_ptr<Blob> WeightStore::find_blob(Account& account, const WeightName& name, bool make) {
  const Key key{&account, name};
  std::unique_lock lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) {
    if (std::shared_ptr<Blob> blob = found->second.blob.lock()) return blob;
  }
  lock.unlock();
  std::optional<CachedFile> file =
      disk_ && !make ? disk_->open(account.name(), name) : std::nullopt;
  if (!file && !make) return nullptr;
  lock.lock();
  Entry& entry = entries_[key];
  std::shared_ptr<Blob> blob = entry.blob.lock();
  if (!blob) {
    entry.blob = blob = std::make_shared<Blob>(account, name);
    blob->set_file(std::move(file));
  }
  return blob;
}

// The blob's weight, which is made if it has none.
std::shared_ptr<Weight> WeightStore::insert(const std::shared_ptr<Blob>& blob, const Memory& plain,
                                            const Pay& pay) {
  const Key key{&blob->account, blob->name};
  std::shared_ptr<Weight> weight = find_weight(key);
  if (!weight) {
    const uint64_t bytes = blob->name.bytes;
    weight = std::make_shared<Weight>(blob->account, bytes, plain, blob, pay(bytes));
  }
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(key);
  if (!entry.weight) entry.weight = weight;
  entry.last_use = ++uses_;
  return entry.weight;
}

void WeightStore::count(const Account& account, const WeightName& name, bool hit) {
  const std::lock_guard lock(mutex_);
  Counts& counts = counts_[account.name()];
  ++(hit ? counts.hits : counts.misses);
  (hit ? counts.hit_bytes : counts.miss_bytes) += name.bytes;
}

Stream& WeightStore::save_stream() {
  if (!save_stream_) save_stream_ = pool_.device().create_stream(Priority::normal);
  return *save_stream_;
}

// Returns whether the disk has the weight.
bool WeightStore::save(const Weight& weight) try {
  Blob& blob = *weight.blob();
  const Blob::Copies copies = blob.copies();
  if (copies.file && copies.file->is_unchanged()) return true;
  if (!disk_ || !weight.is_loaded()) return false;
  blob.set_file(disk_->write(blob.account.name(), blob.name,
                             [&](const ByteSink& sink) { weight.download(save_stream(), sink); }));
  return blob.copies().file != nullptr;
} catch (const Error& error) {
  log::debug("cannot save a weight: {}", error.what());
  return false;
}

// Whether someone needs the weight, and only the device has it.
bool WeightStore::is_at_risk(const Weight& weight) {
  return weight.blob().use_count() > 1 && weight.is_loaded() && !weight.blob()->copies().exist();
}

void WeightStore::secure(const Weight& weight) {
  if (save(weight) || !is_at_risk(weight)) return;
  weight.blob()->set_host(host_.keep(
      weight.bytes(), [&](const ByteSink& sink) { weight.download(save_stream(), sink); }));
}

}  // namespace outboard
