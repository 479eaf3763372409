#pragma once

#include <mutex>

#include "runtime/host_memory.h"
#include "runtime/memory_pool.h"
#include "runtime/weights/disk_cache.h"

namespace outboard {

/// A named weight's copies off the device. While anyone but its Weight holds a blob, the store
/// keeps a copy somewhere.
struct Blob {
  struct Copies {
    std::shared_ptr<const CachedFile> file;
    HostBytes host;

    /// Whether the bytes can be had without the device.
    bool exist() const { return host.data || (file && file->is_unchanged()); }
  };

  Blob(Account& owner, const WeightName& given_name) : account(owner), name(given_name) {}

  Copies copies() const {
    const std::lock_guard lock(mutex_);
    return copies_;
  }
  void set_file(std::optional<CachedFile> file) {
    const std::lock_guard lock(mutex_);
    copies_.file = file ? std::make_shared<CachedFile>(std::move(*file)) : nullptr;
  }
  void set_host(HostBytes host) {
    const std::lock_guard lock(mutex_);
    copies_.host = std::move(host);
  }

  Account& account;
  const WeightName name;

 private:
  mutable std::mutex mutex_;
  Copies copies_;
};

}  // namespace outboard
