#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "base/error.h"

namespace outboard::formats {

/// An open file, whose failures are Errors that name it.
class Descriptor {
 public:
  Descriptor(std::filesystem::path path, int flags)
      : path_(std::move(path)), number_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
    check(number_ >= 0, "open");
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }

  void check(bool succeeded, std::string_view action) const {
    if (succeeded) return;
    const std::string reason = std::generic_category().message(errno);
    fail(ErrorCode::invalid_argument, "cannot {} {}: {}", action, path_.string(), reason);
  }

  struct stat status() const {
    struct stat found{};
    check(fstat(number_, &found) == 0, "examine");
    return found;
  }

  void write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(number_, bytes.data(), bytes.size());
      check(written >= 0 || errno == EINTR, "write");
      if (written > 0) bytes.remove_prefix(written);
    }
  }

 private:
  std::filesystem::path path_;
  int number_;
};

}  // namespace outboard::formats
