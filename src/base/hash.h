// The collision-resistant hash that names weights. It is a tree of one level, so that all cores can
// work on one tensor: SHA-256 over the length (8 bytes, little-endian) and then the SHA-256 of each
// leaf of 64 KiB. Caches on disk and the wire depend on it, so it never changes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace outboard {

class ThreadPool;

using Digest = std::array<uint8_t, 32>;

class Hasher {
 public:
  static constexpr size_t kLeafBytes = size_t{64} << 10;

  /// Works on the threads of `pool`, if there is one.
  void append(std::span<const std::byte> bytes, ThreadPool* pool = nullptr);
  /// A hasher for the bytes that come next, to be given to `join`. After whole leaves, it is empty.
  Hasher sequel() const;
  void join(const Hasher& sequel);

  uint64_t bytes() const { return leaves_.size() * kLeafBytes + tail_.size(); }
  Digest digest() const;

 private:
  std::vector<Digest> leaves_;
  std::vector<std::byte> tail_;
};

Digest digest_of(std::span<const std::byte> bytes, ThreadPool* pool = nullptr);

/// 64 digits in lower case.
std::string to_hex(const Digest& digest);
std::optional<Digest> parse_digest(std::string_view hex);

}  // namespace outboard
