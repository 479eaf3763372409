// Weights on disk, in a folder that several servers may share:
//
//     FORMAT                       "outboard weight cache 1"
//     weights/ACCOUNT/DIGEST       a weight's bytes, and nothing else
//     weights/ACCOUNT/DIGEST.seal  that file's stamp when it was known to be right; dated at last
//     use weights/ACCOUNT/*.part       being written
//
// Clients rely on a listing without asking again, so it names only entries whose stamp matches
// their seal, or that have just been hashed. A shared lock on an entry or on its folder bars
// eviction.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "base/file.h"
#include "runtime/weight_name.h"

namespace outboard {

/// An entry that is in use. It stays readable even if someone removes the folder.
struct CachedFile {
  File file;
  std::string stamp;

  bool is_unchanged() const;
};

/// Safe to use from many threads. After the constructor, trouble with the disk is a miss.
class DiskCache {
 public:
  /// Whether a file holds the bytes of a name.
  using Verify = std::function<bool(const File& file, const WeightName& name)>;

  /// Throws if the folder cannot be used, or has another format.
  DiskCache(std::filesystem::path folder, uint64_t limit, Verify verify);

  const std::filesystem::path& folder() const { return folder_; }
  uint64_t limit() const { return limit_; }
  /// As of the last `survey`, and this process's changes since.
  uint64_t bytes() const { return bytes_; }

  struct Listing {
    std::vector<WeightName> names;  ///< The most recently used first.
    std::optional<File> lock;       ///< Keeps them.
  };
  Listing list(const std::string& account);
  std::optional<CachedFile> open(const std::string& account, const WeightName& name);
  void note_use(const std::string& account, const Digest& digest);
  void remove(const std::string& account, const Digest& digest);

  /// Measures the folder, clears away what dead servers left, and evicts down to the limit.
  void survey() { make_room(0); }
  /// Null if there is no room for what `produce` gives to its sink. Passes on its Errors.
  std::optional<CachedFile> write(const std::string& account, const WeightName& name,
                                  const std::function<void(const ByteSink&)>& produce);
  /// Flushes one new entry to the disk and seals it, which may take long. False if none was left.
  bool seal_one();

 private:
  struct Entry {
    std::filesystem::path path;
    uint64_t bytes;
    std::filesystem::file_time_type last_use;
  };

  std::filesystem::path path_of(const std::string& account, const Digest& digest) const;
  static std::vector<Entry> entries_in(const std::filesystem::path& folder);
  bool is_known_good(const std::filesystem::path& path, const std::string& stamp);
  std::optional<CachedFile> open_entry(const std::filesystem::path& path, const WeightName& name);
  void trust(const std::filesystem::path& path, const std::string& stamp);
  uint64_t shortfall(uint64_t bytes) const;
  bool make_room(uint64_t bytes);
  void complain(const std::string& trouble);

  const std::filesystem::path folder_;
  const uint64_t limit_;
  const Verify verify_;
  std::atomic<uint64_t> bytes_{0};

  std::mutex write_mutex_;
  std::chrono::steady_clock::time_point surveyed_;

  std::mutex mutex_;
  std::map<std::filesystem::path, std::string> unsealed_;  // Known to be right, with their stamps.
  std::chrono::steady_clock::time_point next_complaint_;
};

}  // namespace outboard
