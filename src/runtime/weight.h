#pragma once

#include <mutex>
#include <vector>

#include "runtime/host_memory.h"
#include "runtime/memory_pool.h"

namespace outboard {

struct Blob;

/// Waits for the work that `action` queues even if it throws, since that uses memory about to go.
template <typename Action>
void finish_after(Stream& stream, const Action& action) {
  try {
    action();
  } catch (...) {
    stream.synchronize();
    throw;
  }
  stream.synchronize();
}

/// One tensor's immutable bytes on a device: as they came, repacked for the matmul kernels, or
/// both. Safe to use from many threads and streams.
///
/// A weight with a blob has a name, is shared by the workspaces of its account, and pays for
/// itself. One without belongs to a buffer, whose reservation pays for one copy.
class Weight {
 public:
  /// No stream may still be writing `plain`. It is null if the blob has yet to be loaded.
  Weight(Account& account, uint64_t bytes, Memory plain, std::shared_ptr<Blob> blob,
         Reservation reservation);

  uint64_t bytes() const { return bytes_; }
  const std::shared_ptr<Blob>& blob() const { return blob_; }
  /// All that it has reserved.
  uint64_t reserved_bytes() const;

  bool is_loaded() const;
  /// Does nothing if it is loaded.
  void load_from(Memory plain);

  /// The bytes as they came. Unpacks them first, and keeps them, if only packed copies are left.
  std::byte* plain(Stream& stream);
  /// The bytes as they came, in memory that may be the caller's alone.
  Memory borrow_plain(Stream& stream) const;
  /// The same, on the host.
  void download(Stream& stream, const ByteSink& sink) const;

  /// Repacks the bytes as this matrix, unless the device declines or the quota is spent. The plain
  /// copy goes, unless `plain` has handed out its address.
  bool pack(Stream& stream, const Layout& layout);
  /// Null unless `pack` has succeeded for the layout.
  std::byte* packed(const Layout& layout) const;

 private:
  struct Packed {
    Layout layout;
    Memory memory;
  };

  Account& account_;
  const uint64_t bytes_;
  const uint64_t misalignment_;
  const std::shared_ptr<Blob> blob_;
  const Reservation first_copy_;

  // Held while a copy is made. Making room for it evicts others, which takes their `mutex_` only.
  std::mutex change_mutex_;
  bool plain_in_use_ = false;

  mutable std::mutex mutex_;
  std::vector<Reservation> further_copies_;
  Memory plain_;
  std::vector<Packed> packed_;
};

}  // namespace outboard
