#pragma once

#include <utility>

#include "base/error.h"
#include "runtime/workspace.h"

namespace outboard {

/// A workspace's buffer that is freed with its owner, and with it the plans that use it.
class OwnedBuffer {
 public:
  OwnedBuffer() = default;
  OwnedBuffer(Workspace& workspace, uint64_t bytes)
      : workspace_(&workspace), id_(workspace.allocate(bytes)), bytes_(bytes) {}
  OwnedBuffer(OwnedBuffer&& other) noexcept { *this = std::move(other); }
  OwnedBuffer& operator=(OwnedBuffer&& other) noexcept {
    std::swap(workspace_, other.workspace_);
    std::swap(id_, other.id_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~OwnedBuffer() {
    try {
      if (workspace_ != nullptr) workspace_->free(id_);
    } catch (const Error&) {
      // The device or the link is gone, and the buffer with it.
    }
  }

  explicit operator bool() const { return workspace_ != nullptr; }
  BufferId id() const { return id_; }
  Region whole() const { return {id_, 0, bytes_}; }
  Region part(uint64_t offset, uint64_t bytes) const { return {id_, offset, bytes}; }

  template <typename T>
  void write(uint64_t offset, std::span<const T> values) const {
    workspace_->write(part(offset, values.size_bytes()), std::as_bytes(values));
  }

 private:
  Workspace* workspace_ = nullptr;
  BufferId id_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace outboard
