// One repository in the cache of the Hugging Face Hub's clients:
//
//   models--OWNER--NAME/blobs/HASH               a file's bytes
//   models--OWNER--NAME/snapshots/COMMIT/FILE    a link to its blob
//   models--OWNER--NAME/refs/main                the commit that was last downloaded
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/file.h"

namespace outboard::formats {

struct Blob {
  std::string hash;  ///< SHA-256 for a large file, and Git's SHA-1 for a small one.
  uint64_t size = 0;
};

class HubCache {
 public:
  HubCache(const std::filesystem::path& root, const std::string& repository);

  std::optional<std::string> last_commit() const;
  void set_last_commit(const std::string& commit) const;
  std::filesystem::path snapshot(const std::string& commit) const;

  /// Unless the blob is there, calls `complete` to append what an earlier download left missing.
  /// The file appears only when it is whole and has its hash. Other processes wait their turn.
  void add(const std::string& commit, const std::string& file, const Blob& blob,
           const std::function<void(const File& partial)>& complete) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace outboard::formats
