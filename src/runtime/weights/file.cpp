#include "runtime/weights/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace outboard {
namespace {

[[noreturn]] void fail_with_errno(const std::string& doing) {
  throw std::system_error(errno, std::generic_category(), doing);
}

struct stat status_of(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail_with_errno("cannot look at a file");
  return status;
}

std::string stamp_of(const struct stat& status) {
#ifdef __APPLE__
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  return fmt::format("{} {} {}.{:09}\n", status.st_size, status.st_ino, changed.tv_sec,
                     changed.tv_nsec);
}

}  // namespace

std::optional<File> File::open(const std::filesystem::path& path) {
  // Without O_NONBLOCK, a pipe in a file's place would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor >= 0) return File(descriptor);
  if (errno != ENOENT) fail_with_errno("cannot open " + path.string());
  return std::nullopt;
}

std::optional<File> File::create(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor >= 0) return File(descriptor);
  if (errno != EEXIST) fail_with_errno("cannot create " + path.string());
  return std::nullopt;
}

File::File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool File::try_lock(Lock kind) {
  if (flock(descriptor_, (kind == Lock::shared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) fail_with_errno("cannot lock a file");
  return false;
}

bool File::read_at(uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count == 0) return false;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("cannot read a file");
    offset += count;
    bytes = bytes.subspan(count);
  }
  return true;
}

void File::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno("cannot write a file");
    bytes = bytes.subspan(count);
  }
}

void File::sync() {
  if (fsync(descriptor_) != 0) fail_with_errno("cannot write a file");
}

uint64_t File::size() const { return status_of(descriptor_).st_size; }

bool File::is_linked() const { return status_of(descriptor_).st_nlink > 0; }

std::string File::stamp() const { return stamp_of(status_of(descriptor_)); }

std::string File::stamp(const std::filesystem::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) ? stamp_of(status) : "";
}

}  // namespace outboard
