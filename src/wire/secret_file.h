// The files that hold tokens: a line with the format's version, then lines of words. People edit
// them, so a change made here leaves every other line as it was.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace outboard::wire {

class SecretFile {
 public:
  using Words = std::vector<std::string>;

  /// Throws if it cannot be read.
  explicit SecretFile(std::filesystem::path path);

  /// Reads, changes and replaces the file in one step, also against other processes. A new one
  /// starts with `comment`, and only its owner can read it.
  static void edit(const std::filesystem::path& path, std::string_view comment,
                   const std::function<void(SecretFile&)>& change);

  /// Whether it holds nothing but blanks and comments.
  bool empty() const;
  /// The only word of a file that holds nothing else, not even a version; otherwise empty.
  std::string lone_word() const;
  /// Checks the version. An Error from `visit` is thrown on with the file and line before it.
  void for_each(const std::function<void(const Words&)>& visit) const;

  void append(std::string line) { lines_.push_back(std::move(line)); }
  /// Returns whether there was such a line.
  bool erase_if(const std::function<bool(const Words&)>& unwanted);

 private:
  SecretFile() = default;

  std::filesystem::path path_;
  std::vector<std::string> lines_;
};

}  // namespace outboard::wire
