#include "base/file.h"

#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

namespace outboard {
namespace {

// Makes a system call again if a signal interrupted it.
template <typename Call>
auto uninterrupted(const Call& call) {
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

int flock_operation(File::Lock kind) { return kind == File::Lock::shared ? LOCK_SH : LOCK_EX; }

}  // namespace

File::File(std::string name, const FileOptions& options)
    : name_(std::move(name)), failure_(options.failure) {}

File::File(const std::filesystem::path& path, int flags, const FileOptions& options)
    : File(path.string(), options) {
  descriptor_ = open(path.c_str(), flags | O_CLOEXEC, options.mode);
  check(descriptor_ >= 0, "open");
}

std::optional<File> File::open_if_present(const std::filesystem::path& path, int flags,
                                          const FileOptions& options) {
  File file(path.string(), options);
  file.descriptor_ = open(path.c_str(), flags | O_CLOEXEC, options.mode);
  if (file.descriptor_ >= 0) return file;
  file.check(errno == ENOENT, "open");
  return std::nullopt;
}

File File::duplicate(int descriptor, std::string name) {
  File file(std::move(name), FileOptions());
  file.descriptor_ = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  file.check(file.descriptor_ >= 0, "open");
  return file;
}

File::File(File&& other) noexcept
    : name_(std::move(other.name_)),
      failure_(other.failure_),
      descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(name_, other.name_);
  std::swap(failure_, other.failure_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

void File::check(bool succeeded, std::string_view action) const {
  if (succeeded) return;
  const std::error_code reason(errno, std::generic_category());
  const std::string doing = fmt::format("cannot {} {}", action, name_);
  if (!failure_) throw std::system_error(reason, doing);
  fail(*failure_, "{}: {}", doing, reason.message());
}

struct stat File::status() const {
  struct stat found{};
  check(fstat(descriptor_, &found) == 0, "examine");
  return found;
}

size_t File::read(std::span<std::byte> bytes) const {
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count =
        uninterrupted([&] { return ::read(descriptor_, &bytes[done], bytes.size() - done); });
    check(count >= 0, "read");
    if (count == 0) break;
    done += count;
  }
  return done;
}

bool File::read_at(uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = uninterrupted(
        [&] { return pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
    check(count >= 0, "read");
    if (count == 0) return false;
    offset += count;
    bytes = bytes.subspan(count);
  }
  return true;
}

void File::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        uninterrupted([&] { return ::write(descriptor_, bytes.data(), bytes.size()); });
    check(count >= 0, "write");
    bytes = bytes.subspan(count);
  }
}

void File::sync() const { check(fsync(descriptor_) == 0, "write"); }

bool File::try_lock(Lock kind) const {
  if (flock(descriptor_, flock_operation(kind) | LOCK_NB) == 0) return true;
  check(errno == EWOULDBLOCK, "lock");
  return false;
}

void File::lock(Lock kind) const {
  check(uninterrupted([&] { return flock(descriptor_, flock_operation(kind)); }) == 0, "lock");
}

std::string change_stamp(const struct stat& status) {
#ifdef __APPLE__
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  return fmt::format("{} {} {}.{:09}\n", status.st_size, status.st_ino, changed.tv_sec,
                     changed.tv_nsec);
}

DraftFile::DraftFile(std::filesystem::path target, const FileOptions& options)
    : target_(std::move(target)), file_(target_.string(), options) {
  std::random_device random;
  path_ = target_.parent_path() / fmt::format(".{:08x}{:08x}.part", random(), random());
  file_.descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, options.mode);
  file_.check(file_.descriptor_ >= 0, "write");
}

DraftFile::~DraftFile() { unlink(path_.c_str()); }

void DraftFile::publish() { file_.check(rename(path_.c_str(), target_.c_str()) == 0, "write"); }

bool DraftFile::publish_if_new() {
  if (link(path_.c_str(), target_.c_str()) == 0) return true;
  // Where there are no hard links, as on memory cards, looking and renaming are two steps.
  struct stat other{};
  if (lstat(target_.c_str(), &other) == 0) return false;
  publish();
  return true;
}

}  // namespace outboard
