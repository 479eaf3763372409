// What the plugin reads of ggml's structures, declared here so that building it needs no ggml.
// Host checks these against the running library before any of them is trusted.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace outboard::ggml {

/// Its layout differs from host to host: see Host::context_of.
struct Buffer;

/// Numbers of types and operations differ from host to host too; only their names hold.
struct Tensor {
  int32_t type;
  Buffer* buffer;
  std::array<int64_t, 4> shape;
  std::array<int64_t, 4> strides;
  int32_t op;
  std::array<int32_t, 16> parameters;
  int32_t flags;
  std::array<const Tensor*, 10> sources;
  const Tensor* view_of;  ///< Never a view itself.
  size_t view_offset;
  void* data;
  std::array<char, 64> name;

  /// The tensor that owns this one's bytes.
  const Tensor& root() const { return view_of != nullptr ? *view_of : *this; }
  bool empty() const { return shape[0] == 0 || shape[1] == 0 || shape[2] == 0 || shape[3] == 0; }
};

inline constexpr int32_t kOutputFlag = 2;
inline constexpr int32_t kComputeFlag = 16;

struct Graph {
  std::array<int32_t, 3> counts;
  const Tensor* const* nodes;
  std::array<void*, 7> unused;
  int32_t order;
  uint64_t uid;  ///< Since April 2026. Graphs with the same uid are the same, unless it is 0.
};

// NOLINTBEGIN(performance-enum-size): these are C enums
enum class Usage : int32_t { any = 0, weights = 1, compute = 2 };
enum class Status : int32_t { failed = -1, success = 0 };
enum class DeviceType : int32_t { gpu = 1 };
// NOLINTEND(performance-enum-size)

struct DeviceProperties {
  const char* name;
  const char* description;
  size_t free_bytes;
  size_t total_bytes;
  DeviceType type;
  const char* bus_id;
  bool asynchronous;
  bool host_buffers;
  bool buffers_from_pointers;
  bool events;
  bool mapped_files;  ///< Since August 2026; padding before.
};

}  // namespace outboard::ggml
