#include "formats/hub_cache.h"

#include <openssl/evp.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "base/log.h"
#include "formats/mapped_file.h"

namespace outboard::formats {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

// Hashes come from the server and become file names.
bool is_hash(std::string_view text) {
  return (text.size() == kSha1Digits || text.size() == kSha256Digits) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string hash_like(std::string_view example, std::string_view bytes) {
  const bool is_git = example.size() == kSha1Digits;
  const std::string prefix = is_git ? fmt::format("blob {}", bytes.size()) + '\0' : "";
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  if (!context || EVP_DigestInit(context.get(), is_git ? EVP_sha1() : EVP_sha256()) != 1 ||
      EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()) != 1 ||
      EVP_DigestUpdate(context.get(), bytes.data(), bytes.size()) != 1 ||
      EVP_DigestFinal(context.get(), digest.data(), &length) != 1) {
    fail(ErrorCode::unsupported, "OpenSSL cannot compute the file's hash");
  }
  std::string hex;
  for (unsigned i = 0; i < length; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex;
}

fs::path with_its_folder(fs::path file) {
  fs::create_directories(file.parent_path());
  return file;
}

void wait_for_lock(const File& lock) {
  if (lock.try_lock(File::Lock::exclusive)) return;
  log::info("waiting for another download of the same file");
  lock.lock(File::Lock::exclusive);
}

void complete_blob(const fs::path& path, const Blob& blob,
                   const std::function<void(const File&)>& complete) {
  const fs::path partial_path = path.string() + ".incomplete";
  const File partial(partial_path, O_WRONLY | O_CREAT | O_APPEND);
  // What an earlier download left may be wrong, which earns one try from the start.
  const int tries = partial.size() > 0 ? 2 : 1;
  for (int i = 0; i < tries; ++i) {
    complete(partial);
    if (hash_like(blob.hash, map_file(partial_path).text()) == blob.hash) {
      partial.sync();
      return fs::rename(partial_path, path);
    }
    partial.check(ftruncate(partial.descriptor(), 0) == 0, "empty");
  }
  fs::remove(partial_path);
  fail(ErrorCode::protocol, "the download is damaged: it does not have the hash {}", blob.hash);
}

}  // namespace

HubCache::HubCache(const fs::path& root, const std::string& repository) {
  std::string name = "models--" + repository;
  name.replace(name.find('/'), 1, "--");
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::optional<std::string> HubCache::last_commit() const {
  const fs::path reference = folder_ / "refs/main";
  if (!fs::exists(reference)) return std::nullopt;
  const std::string commit(map_file(reference).text());
  return is_hash(commit) ? std::optional(commit) : std::nullopt;
}

void HubCache::set_last_commit(const std::string& commit) const {
  if (last_commit() == commit) return;  // A full cache may be read-only.
  DraftFile draft(with_its_folder(folder_ / "refs/main"));
  draft.file().write(commit);
  draft.publish();
}

fs::path HubCache::snapshot(const std::string& commit) const {
  if (!is_hash(commit)) fail(ErrorCode::protocol, "'{}' is not the hash of a commit", commit);
  return folder_ / "snapshots" / commit;
}

void HubCache::add(const std::string& commit, const std::string& file, const Blob& blob,
                   const std::function<void(const File& partial)>& complete) const {
  if (!is_hash(blob.hash)) fail(ErrorCode::protocol, "'{}' is not the hash of a file", blob.hash);
  const File lock(with_its_folder(locks_ / (blob.hash + ".lock")), O_RDWR | O_CREAT);
  wait_for_lock(lock);
  const fs::path stored = with_its_folder(folder_ / "blobs" / blob.hash);
  if (!fs::exists(stored)) complete_blob(stored, blob, complete);

  const fs::path link = with_its_folder(snapshot(commit) / file);
  if (fs::exists(link)) return;
  fs::remove(link);  // It may dangle.
  std::error_code no_links;
  fs::create_symlink(stored.lexically_relative(link.parent_path()), link, no_links);
  if (no_links) fs::rename(stored, link);
}

}  // namespace outboard::formats
