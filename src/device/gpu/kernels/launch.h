// What kernels and the runtime know of each other. A kernel file turns arguments into launches, and
// never touches a stream; the runtime launches or records them, and never knows a kernel.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "base/portable.h"
#include "tensor/type.h"

namespace outboard::gpu {

struct Capabilities {
  int multiprocessors = 0;
  int block_shared_bytes = 0;  ///< The most that one block may have.
  /// A kernel may start, and fetch weights, while the one before it still runs.
  bool dependent_launch = false;
  bool warpgroup_mma = false;
  bool blas = false;  ///< Large dense products may go to the vendor's library.

  /// The most that lets two blocks share a multiprocessor; the system takes 1 KiB for each.
  int half_shared_bytes() const { return (block_shared_bytes - 1024) / 2; }
};

inline constexpr int kCounterCount = 1 << 14;

/// The second argument of every kernel.
struct Context {
  std::byte* work;     ///< Memory that lasts for one step.
  unsigned* counters;  ///< kCounterCount zeros, which a kernel must leave as zeros.
  int* index_fault;    ///< Set to 1 on meeting an index outside its table.
  uint64_t*
      start_time;  ///< If not null, receives the time at which the kernel's inputs were ready.
};

struct Geometry {
  int64_t blocks;
  int threads;
  int shared_bytes = 0;
  /// The kernel needs a large first-level cache, which is what holds its loads in flight. It then
  /// shares no multiprocessor with its neighbours. The same for every launch of one kernel.
  bool streams = false;
};

/// For the vendor's library: `count` products of rows of weights with rows of x, summed in f32
/// or i32.
struct Gemm {
  static constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;

  struct Matrices {
    std::byte* base;  ///< Null for Context::work.
    int64_t offset;   ///< In bytes.
    Type type;
    bool transposed;  ///< Columns are dense, and not rows. Never for the output.
    int rows;
    int pitch;       ///< Elements from row to row, or from column to column.
    int64_t stride;  ///< Elements from matrix to matrix.

    std::byte* address(std::byte* work) const { return (base != nullptr ? base : work) + offset; }
  };

  int columns;
  int count;
  uint64_t workspace_offset;  ///< In Context::work.
  Matrices weights;
  Matrices x;
  Matrices output;
};

struct Launch {
  const char* name;
  const void* kernel;
  Geometry geometry;
  std::vector<std::byte> arguments;
  std::vector<Gemm> gemms;  ///< In place of a kernel, if that is null.
};

/// Collects the launches of a program.
class Launches {
 public:
  explicit Launches(const Capabilities& capabilities) : capabilities_(capabilities) {}

  const Capabilities& capabilities() const { return capabilities_; }

  template <typename Arguments>
  void add(const char* name, void (*kernel)(Arguments, Context), const Geometry& geometry,
           const Arguments& arguments) {
    static_assert(sizeof(Arguments) + sizeof(Context) <= 4096, "the limit on a kernel's arguments");
    std::vector<std::byte> bytes(sizeof arguments);
    std::memcpy(bytes.data(), &arguments, sizeof arguments);
    list_.push_back({name, reinterpret_cast<const void*>(kernel), geometry, std::move(bytes), {}});
  }
  void add(const char* name, std::vector<Gemm> gemms) {
    list_.push_back({name, nullptr, {}, {}, std::move(gemms)});
  }

  /// Returns an offset into Context::work.
  uint64_t take_work(uint64_t bytes) {
    const uint64_t offset = step_work_bytes_;
    step_work_bytes_ += round_up(bytes, 256);
    work_bytes_ = std::max(work_bytes_, step_work_bytes_);
    return offset;
  }
  void end_step() { step_work_bytes_ = 0; }

  const std::vector<Launch>& list() const { return list_; }
  uint64_t work_bytes() const { return work_bytes_; }

 private:
  Capabilities capabilities_;
  std::vector<Launch> list_;
  uint64_t step_work_bytes_ = 0;
  uint64_t work_bytes_ = 0;
};

/// Early blocks go wherever there is room, so two of one kernel could share a multiprocessor while
/// another has none. That cannot happen among kernels that each take exactly half of every one.
inline Geometry in_half_of_each(const Capabilities& device, Geometry geometry) {
  if (!device.dependent_launch) return geometry;
  return {std::max<int64_t>(geometry.blocks, device.multiprocessors), geometry.threads,
          std::max(geometry.shared_bytes, device.half_shared_bytes())};
}

/// For a kernel that loops over `items` in strides of its grid.
inline Geometry strided_geometry(int64_t items, int items_per_block, int threads) {
  return {std::min<int64_t>(divide_up(items, items_per_block), 1 << 20), threads};
}

}  // namespace outboard::gpu
