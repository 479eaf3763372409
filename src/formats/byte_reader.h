#pragma once

#include <bit>
#include <cstring>
#include <utility>

#include "base/checked.h"
#include "formats/stored_tensor.h"

namespace outboard::formats {

static_assert(std::endian::native == std::endian::little, "model files are little-endian");

/// Reads from front to back, and never past the end.
class ByteReader {
 public:
  /// `whole` is what messages call the bytes.
  explicit ByteReader(SharedBytes bytes, const char* whole = "the file")
      : bytes_(std::move(bytes)), whole_(whole) {}

  uint64_t position() const { return position_; }
  std::string_view rest() const { return bytes_.text().substr(position_); }

  SharedBytes bytes_at(uint64_t offset, uint64_t count) const {
    require_range(offset, count);
    return bytes_.part(offset, count);
  }

  SharedBytes bytes(uint64_t count) { return bytes_.part(advance(count), count); }
  std::string_view text(uint64_t count) { return bytes_.text().substr(advance(count), count); }

  template <typename T>
  T number() {
    T value;
    std::memcpy(&value, bytes_.data() + advance(sizeof value), sizeof value);
    return value;
  }

  /// A string after its length.
  template <typename Length>
  std::string_view counted_text() {
    return text(number<Length>());
  }

 private:
  void require_range(uint64_t offset, uint64_t count) const {
    const uint64_t end = checked_add(offset, count);
    require(end <= bytes_.size(), "{} is cut off: it has {} bytes and needs at least {}", whole_,
            bytes_.size(), end);
  }

  uint64_t advance(uint64_t count) {
    require_range(position_, count);
    return std::exchange(position_, position_ + count);
  }

  SharedBytes bytes_;
  const char* whole_;
  uint64_t position_ = 0;
};

}  // namespace outboard::formats
