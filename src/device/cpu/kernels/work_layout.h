// How a kernel divides its working memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/checked.h"
#include "base/portable.h"

namespace outboard::cpu {

/// An array in working memory, or one for each thread.
template <typename T>
struct WorkArray {
  int64_t offset = 0;
  int64_t stride = 0;

  T* in(std::byte* work, int64_t copy = 0) const {
    return reinterpret_cast<T*>(work + offset + copy * stride);
  }
};

class WorkLayout {
 public:
  /// Throws if the size overflows.
  template <typename T>
  WorkArray<T> add(int64_t count, int64_t copies = 1) {
    // Cache lines are fetched in pairs, which two threads should not share.
    constexpr int64_t kAlignment = 128;
    const int64_t size = checked_multiply<int64_t>(count, sizeof(T));
    const WorkArray<T> array{bytes_, checked_add(size, kAlignment - 1) / kAlignment * kAlignment};
    bytes_ = checked_add(bytes_, checked_multiply(array.stride, copies));
    return array;
  }

  uint64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace outboard::cpu
