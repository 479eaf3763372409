#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tensor/type.h"

namespace outboard::formats {

/// Bytes that keep their memory alive, whether that is a mapped file or a copy. Cheap to copy.
class SharedBytes : public std::span<const std::byte> {
 public:
  SharedBytes() = default;
  SharedBytes(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : span(bytes), owner_(std::move(owner)) {}
  explicit SharedBytes(std::vector<std::byte> bytes);

  /// The range must lie inside.
  SharedBytes part(size_t offset, size_t count) const { return {subspan(offset, count), owner_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size()}; }

 private:
  std::shared_ptr<const void> owner_;
};

/// Extents as PyTorch and safetensors give them: slowest first, the reverse of a `Shape`.
using Extents = std::vector<int64_t>;

/// A tensor on the host, as a file holds it.
struct StoredTensor {
  Type type = Type::f32;
  Extents shape;
  SharedBytes bytes;  ///< Row after row, without gaps. They may be unaligned.

  int64_t elements() const;
  /// Throws unless the type is real.
  std::vector<float> to_floats() const;
  /// Swaps the two extents of a matrix. A quantised one comes back as f32.
  StoredTensor transposed() const;
};

/// The size of a tensor without gaps. Throws for a negative extent, an overflow, or rows that are
/// not whole blocks.
int64_t dense_bytes(Type type, const Extents& shape);

/// "[768, 64]"
std::string describe(const Extents& shape);

}  // namespace outboard::formats
