#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

namespace outboard {

/// An open file or folder. Failures throw std::system_error.
class File {
 public:
  enum class Lock : uint8_t { shared, exclusive };

  /// Null if there is no such file. Does not follow a symbolic link.
  static std::optional<File> open(const std::filesystem::path& path);
  /// For its owner alone. Null if it exists.
  static std::optional<File> create(const std::filesystem::path& path);

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  /// A lock is advisory, lasts until the file is closed or the process ends, and conflicts with
  /// that of any other File, in this process too.
  bool try_lock(Lock kind);
  /// False if the file ends first.
  bool read_at(uint64_t offset, std::span<std::byte> bytes) const;
  void append(std::span<const std::byte> bytes);
  void sync();

  uint64_t size() const;
  bool is_linked() const;
  /// Differs after any change made through the file system, whatever is done to the file's dates.
  std::string stamp() const;
  /// The same, without opening the file. Empty if there is none.
  static std::string stamp(const std::filesystem::path& path);

 private:
  explicit File(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace outboard
