#pragma once

#include <array>

#include "device/gpu/kernels/launch.h"
#include "tensor/tensor.h"

namespace outboard::gpu {

void add_copy(Launches& launches, const Tensor& from, const Tensor& to);
/// From a dense tensor at `work_offset` in Context::work.
void add_copy_from_work(Launches& launches, uint64_t work_offset, const Layout& from,
                        const Tensor& to);
void add_get_rows(Launches& launches, const Tensor& table, const Tensor& ids, const Tensor& rows);
void add_set_rows(Launches& launches, const Tensor& rows, const Tensor& ids, const Tensor& table);

/// Small writes from pinned host memory, made by one kernel, which costs less than a copy for each.
struct SmallWrites {
  struct Write {
    std::byte* to;
    const std::byte* from;  ///< Aligned to 16 bytes.
    uint64_t bytes;
  };
  static constexpr int kMaxCount = 16;
  std::array<Write, kMaxCount> writes;
  int count = 0;
};

void add_small_writes(Launches& launches, const SmallWrites& batch);

}  // namespace outboard::gpu
