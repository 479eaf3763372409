#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace outboard {

struct FileOptions {
  mode_t mode = 0666;  ///< Of a new file, before the umask.
  /// Of the Error that a failure throws. Without one it is a std::system_error, as the failures of
  /// std::filesystem are.
  std::optional<ErrorCode> failure = ErrorCode::invalid_argument;
};

/// An open file, folder or pipe, whose failures name it.
class File {
 public:
  enum class Lock : uint8_t { shared, exclusive };

  /// `flags` are those of open(2).
  File(const std::filesystem::path& path, int flags, const FileOptions& options = {});
  /// Null if there is no such file.
  static std::optional<File> open_if_present(const std::filesystem::path& path, int flags,
                                             const FileOptions& options = {});
  /// `descriptor` stays open. `name` is what messages call it.
  static File duplicate(int descriptor, std::string name);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  int descriptor() const { return descriptor_; }
  /// For a system call that has just been made: "cannot ACTION NAME: REASON".
  void check(bool succeeded, std::string_view action) const;
  struct stat status() const;
  uint64_t size() const { return status().st_size; }

  /// Returns how many bytes it read: all, unless the file ends first.
  size_t read(std::span<std::byte> bytes) const;
  /// False if the file ends first.
  bool read_at(uint64_t offset, std::span<std::byte> bytes) const;
  void write(std::span<const std::byte> bytes) const;
  void write(std::string_view text) const { write(std::as_bytes(std::span(text))); }
  void sync() const;

  /// A lock is advisory, lasts until the file is closed or the process ends, and conflicts with
  /// that of any other File, in this process too.
  bool try_lock(Lock kind) const;
  void lock(Lock kind) const;

 private:
  friend class DraftFile;

  File(std::string name, const FileOptions& options);

  std::string name_;
  std::optional<ErrorCode> failure_;
  int descriptor_ = -1;
};

/// Differs after any change made through the file system, whatever is done to the file's dates.
/// The weight cache stores it, so its form must stay.
std::string change_stamp(const struct stat& status);

/// A file that takes its name only when it is whole. Until then it is a hidden one that ends in
/// ".part", in the same folder. `sync` it first if it must also be whole after a power cut.
class DraftFile {
 public:
  explicit DraftFile(std::filesystem::path target, const FileOptions& options = {});
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  /// Stays open after it has been published.
  File& file() { return file_; }
  /// Replaces whatever has the name, be it a symbolic link.
  void publish();
  /// False if something has the name.
  bool publish_if_new();

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
  File file_;
};

}  // namespace outboard
