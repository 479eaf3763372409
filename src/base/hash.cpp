#include "base/hash.h"

#include <openssl/evp.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/thread_pool.h"

namespace outboard {
namespace {

constexpr std::string_view kDigits = "0123456789abcdef";

bool sha256(const void* bytes, size_t count, Digest& digest) {
  // Fetched once: a look-up for every leaf would make the threads queue.
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return EVP_Digest(bytes, count, digest.data(), nullptr, algorithm, nullptr) == 1;
}

void require_hashed(bool succeeded) {
  if (!succeeded) fail(ErrorCode::unsupported, "OpenSSL could not compute SHA-256");
}

}  // namespace

void Hasher::append(std::span<const std::byte> bytes, ThreadPool* pool) {
  if (!tail_.empty()) {
    const size_t taken = std::min(bytes.size(), kLeafBytes - tail_.size());
    tail_.insert(tail_.end(), bytes.begin(), bytes.begin() + taken);
    bytes = bytes.subspan(taken);
    if (tail_.size() < kLeafBytes) return;
    require_hashed(sha256(tail_.data(), kLeafBytes, leaves_.emplace_back()));
  }
  const size_t first = leaves_.size();
  const auto count = static_cast<int64_t>(bytes.size() / kLeafBytes);
  leaves_.resize(first + count);
  std::atomic<bool> succeeded{true};
  const auto hash_leaf = [&](int64_t leaf) {
    if (!sha256(&bytes[leaf * kLeafBytes], kLeafBytes, leaves_[first + leaf])) succeeded = false;
  };
  if (pool != nullptr && count > 1) {
    pool->for_each(count, hash_leaf);
  } else {
    for (int64_t leaf = 0; leaf < count; ++leaf) hash_leaf(leaf);
  }
  require_hashed(succeeded);
  tail_.assign(bytes.begin() + count * kLeafBytes, bytes.end());
}

Hasher Hasher::sequel() const {
  Hasher next;
  next.tail_ = tail_;
  return next;
}

void Hasher::join(const Hasher& sequel) {
  leaves_.insert(leaves_.end(), sequel.leaves_.begin(), sequel.leaves_.end());
  tail_ = sequel.tail_;
}

Digest Hasher::digest() const {
  std::vector<uint8_t> root;
  root.reserve(sizeof(uint64_t) + (leaves_.size() + 1) * sizeof(Digest));
  for (int shift = 0; shift < 64; shift += 8)
    root.push_back(static_cast<uint8_t>(bytes() >> shift));
  for (const Digest& leaf : leaves_) root.insert(root.end(), leaf.begin(), leaf.end());
  Digest digest{};
  if (!tail_.empty()) {
    require_hashed(sha256(tail_.data(), tail_.size(), digest));
    root.insert(root.end(), digest.begin(), digest.end());
  }
  require_hashed(sha256(root.data(), root.size(), digest));
  return digest;
}

Digest digest_of(std::span<const std::byte> bytes, ThreadPool* pool) {
  Hasher hasher;
  hasher.append(bytes, pool);
  return hasher.digest();
}

std::string to_hex(const Digest& digest) {
  std::string hex;
  for (const uint8_t byte : digest) hex += {kDigits[byte >> 4], kDigits[byte & 15]};
  return hex;
}

std::optional<Digest> parse_digest(std::string_view hex) {
  Digest digest{};
  if (hex.size() != 2 * digest.size()) return std::nullopt;
  for (size_t i = 0; i < hex.size(); ++i) {
    const size_t digit = kDigits.find(hex[i]);
    if (digit == std::string_view::npos) return std::nullopt;
    digest[i / 2] = static_cast<uint8_t>(digest[i / 2] << 4 | digit);
  }
  return digest;
}

}  // namespace outboard
