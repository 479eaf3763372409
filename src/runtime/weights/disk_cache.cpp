#include "runtime/weights/disk_cache.h"

#include <algorithm>
#include <fstream>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/text.h"

namespace outboard {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view kFormat = "outboard weight cache 1";
constexpr uint64_t kBlockBytes = 4096;
constexpr uint64_t kLeftFree = uint64_t{2} << 30;  // Or a twentieth of the disk, if that is less.
constexpr auto kSurveyInterval = 2s;               // Another server may be writing too.

// An entry's seal takes a block too.
uint64_t footprint(uint64_t bytes) { return round_up(bytes, kBlockBytes) + kBlockBytes; }

fs::path seal_of(const fs::path& entry) { return fs::path(entry) += ".seal"; }

std::string start_of(const fs::path& path) {
  std::string text(128, '\0');
  std::ifstream file(path, std::ios::binary);
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  return text;
}

void remove_entry(const fs::path& entry) {
  std::error_code ignored;
  fs::remove(seal_of(entry), ignored);
  fs::remove(entry, ignored);
}

void make_private_folder(const fs::path& folder) {
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
}

// Failures are std::system_error, so that they are not taken for those of the device.
constexpr FileOptions kCacheFiles{.mode = 0600, .failure = std::nullopt};

std::optional<File> open_cached(const fs::path& path) {
  // Without O_NONBLOCK, a pipe in a file's place would wait for a writer.
  return File::open_if_present(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, kCacheFiles);
}

// Empty if there is no such file.
std::string stamp_of(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) ? change_stamp(status) : "";
}

// A draft's lock shows that its writer lives. Until it has one, another server may clear it away.
File write_whole(const fs::path& path, const std::function<void(const File&)>& fill) {
  for (;;) {
    DraftFile draft(path, kCacheFiles);
    File& file = draft.file();
    if (!file.try_lock(File::Lock::shared) || file.status().st_nlink == 0) continue;
    fill(file);
    draft.publish();
    return std::move(file);
  }
}

void write_text(const fs::path& path, std::string_view text) {
  write_whole(path, [&](const File& file) { file.write(text); });
}

// An evictor holds a folder for a moment only.
std::optional<File> keep_folder(const fs::path& folder) {
  std::optional<File> lock = open_cached(folder);
  for (int tries = 0; lock && !lock->try_lock(File::Lock::shared); ++tries) {
    if (tries == 1000) return std::nullopt;
    std::this_thread::sleep_for(2ms);
  }
  return lock;
}

bool evict(const fs::path& entry) {
  std::optional<File> folder = open_cached(entry.parent_path());
  std::optional<File> file = open_cached(entry);
  if (!folder || !file) return true;
  if (!folder->try_lock(File::Lock::exclusive) || !file->try_lock(File::Lock::exclusive))
    return false;
  remove_entry(entry);
  return true;
}

void clear_if_left_over(const fs::path& path) {
  std::error_code ignored;
  if (path.extension() == ".part") {
    std::optional<File> draft = open_cached(path);
    if (draft && draft->try_lock(File::Lock::exclusive)) fs::remove(path, ignored);
  } else if (path.extension() == ".seal" && !fs::exists(fs::path(path).replace_extension())) {
    fs::remove(path, ignored);
  }
}

void check_format(const fs::path& folder) {
  const fs::path marker = folder / "FORMAT";
  std::string format = start_of(marker);
  format.erase(format.find_last_not_of(" \r\n") + 1);
  // A power cut may leave it empty. Entries are checked one by one, so that costs nothing.
  if (format.empty()) return write_text(marker, fmt::format("{}\n", kFormat));
  std::ranges::replace_if(format, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  require(format == kFormat,
          "{} says '{}', and this release reads '{}': use a newer release, or another --cache-dir",
          marker.string(), format, kFormat);
}

}  // namespace

bool CachedFile::is_unchanged() const { return change_stamp(file.status()) == stamp; }

DiskCache::DiskCache(fs::path folder, uint64_t limit, Verify verify)
    : folder_(std::move(folder)), limit_(limit), verify_(std::move(verify)) {
  try {
    make_private_folder(folder_);
    check_format(folder_);
    make_private_folder(folder_ / "weights");
  } catch (const std::system_error& error) {
    const bool full =
        error.code() == std::errc::no_space_on_device || error.code() == std::errc::file_too_large;
    require(full, "cannot keep weights in {}: {}", folder_.string(), error.code().message());
    complain(error.what());
  }
  survey();
}

DiskCache::Listing DiskCache::list(const std::string& account) try {
  const fs::path folder = folder_ / "weights" / account;
  Listing listing{{}, keep_folder(folder)};
  if (!listing.lock) return {};
  std::vector<Entry> entries = entries_in(folder);
  std::ranges::sort(entries, std::greater(), &Entry::last_use);
  for (const Entry& entry : entries) {
    if (listing.names.size() == kMaxNamedWeights) break;
    const WeightName name{*parse_digest(entry.path.filename().string()), entry.bytes};
    if (is_known_good(entry.path, stamp_of(entry.path)) || open_entry(entry.path, name))
      listing.names.push_back(name);
  }
  return listing;
} catch (const std::system_error& error) {
  complain(error.what());
  return {};
}

std::optional<CachedFile> DiskCache::open(const std::string& account, const WeightName& name) {
  return open_entry(path_of(account, name.digest), name);
}

void DiskCache::note_use(const std::string& account, const Digest& digest) {
  std::error_code ignored;  // An entry without a seal is new anyway.
  fs::last_write_time(seal_of(path_of(account, digest)), fs::file_time_type::clock::now(), ignored);
}

void DiskCache::remove(const std::string& account, const Digest& digest) {
  remove_entry(path_of(account, digest));
}

std::optional<CachedFile> DiskCache::write(
    const std::string& account, const WeightName& name,
    const std::function<void(const ByteSink&)>& produce) try {
  if (std::optional<CachedFile> present = open(account, name)) return present;
  const std::lock_guard lock(write_mutex_);
  const uint64_t bytes = footprint(name.bytes);
  const bool current = std::chrono::steady_clock::now() < surveyed_ + kSurveyInterval;
  if (bytes > limit_ || !((current && shortfall(bytes) == 0) || make_room(bytes))) {
    complain(fmt::format("it has no room: {} of {} are in use, and the disk has {} free",
                         format_bytes(bytes_), format_bytes(limit_),
                         format_bytes(fs::space(folder_).available)));
    return std::nullopt;
  }
  const fs::path path = path_of(account, name.digest);
  make_private_folder(path.parent_path());
  CachedFile cached{write_whole(path, [&](const File& file) {
    produce([&](std::span<const std::byte> piece) { file.write(piece); });
  })};
  cached.stamp = change_stamp(cached.file.status());
  trust(path, cached.stamp);
  bytes_ += bytes;
  return cached;
} catch (const std::system_error& error) {
  complain(error.what());
  return std::nullopt;
}

bool DiskCache::seal_one() {
  std::unique_lock lock(mutex_);
  if (unsealed_.empty()) return false;
  const auto [path, stamp] = *unsealed_.begin();
  lock.unlock();
  try {
    std::optional<File> file = open_cached(path);
    if (file && change_stamp(file->status()) == stamp) {
      file->sync();
      write_text(seal_of(path), stamp);
    }
  } catch (const std::system_error& error) {
    complain(error.what());
  }
  lock.lock();
  unsealed_.erase(path);
  return true;
}

fs::path DiskCache::path_of(const std::string& account, const Digest& digest) const {
  return folder_ / "weights" / account / to_hex(digest);
}

std::vector<DiskCache::Entry> DiskCache::entries_in(const fs::path& folder) {
  std::vector<Entry> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    const fs::path& path = file.path();
    if (!parse_digest(path.filename().string())) {
      clear_if_left_over(path);
      continue;
    }
    std::error_code gone;
    fs::file_time_type last_use = fs::last_write_time(seal_of(path), gone);
    if (gone) last_use = fs::last_write_time(path, gone);
    const uint64_t bytes = fs::file_size(path, gone);
    if (!gone) entries.push_back({path, bytes, last_use});
  }
  return entries;
}

bool DiskCache::is_known_good(const fs::path& path, const std::string& stamp) {
  if (stamp.empty()) return false;
  {
    const std::lock_guard lock(mutex_);
    const auto found = unsealed_.find(path);
    if (found != unsealed_.end() && found->second == stamp) return true;
  }
  return start_of(seal_of(path)) == stamp;
}

std::optional<CachedFile> DiskCache::open_entry(const fs::path& path, const WeightName& name) try {
  std::optional<File> file = open_cached(path);
  if (!file || !file->try_lock(File::Lock::shared)) return std::nullopt;
  std::string stamp = change_stamp(file->status());
  if (!is_known_good(path, stamp)) {
    if (!verify_(*file, {name.digest, file->size()})) {
      log::warn("removing {}: it is cut short or altered", path.string());
      remove_entry(path);
      return std::nullopt;
    }
    trust(path, stamp);
  }
  if (file->size() != name.bytes) return std::nullopt;
  return CachedFile{std::move(*file), std::move(stamp)};
} catch (const std::system_error& error) {
  complain(error.what());
  return std::nullopt;
}

void DiskCache::trust(const fs::path& path, const std::string& stamp) {
  const std::lock_guard lock(mutex_);
  unsealed_[path] = stamp;
}

uint64_t DiskCache::shortfall(uint64_t bytes) const {
  const fs::space_info disk = fs::space(folder_);
  const uint64_t wanted = bytes + std::min<uint64_t>(kLeftFree, disk.capacity / 20);
  const uint64_t on_disk = bytes > 0 ? wanted - std::min<uint64_t>(wanted, disk.available) : 0;
  return std::max(on_disk, bytes_ + bytes - std::min(bytes_ + bytes, limit_));
}

bool DiskCache::make_room(uint64_t bytes) try {
  if (!fs::exists(folder_ / "weights")) {  // Its owner has emptied it.
    make_private_folder(folder_);
    check_format(folder_);
    make_private_folder(folder_ / "weights");
  }
  std::vector<Entry> entries;
  for (const fs::directory_entry& account : fs::directory_iterator(folder_ / "weights")) {
    if (account.is_directory()) std::ranges::move(entries_in(account), back_inserter(entries));
  }
  uint64_t total = 0;
  for (const Entry& entry : entries) total += footprint(entry.bytes);
  bytes_ = total;
  surveyed_ = std::chrono::steady_clock::now();
  uint64_t missing = shortfall(bytes);
  if (missing > total) return false;
  std::ranges::sort(entries, {}, &Entry::last_use);
  for (const Entry& entry : entries) {
    if (missing == 0) break;
    if (!evict(entry.path)) continue;
    bytes_ -= footprint(entry.bytes);
    missing -= std::min(missing, footprint(entry.bytes));
  }
  return missing == 0;
} catch (const std::system_error& error) {
  complain(error.what());
  return false;
}

void DiskCache::complain(const std::string& trouble) {
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_complaint_) return;
  next_complaint_ = now + 1min;
  log::warn("going on without the weight cache in {} for some weights: {}", folder_.string(),
            trouble);
}

}  // namespace outboard
