#pragma once

#include <unordered_set>

#include "ggml_plugin/host.h"
#include "runtime/workspace.h"

namespace outboard::plugin {

/// Where every buffer seems to ggml to begin. No process can map it, so a stray access crashes.
inline constexpr uintptr_t kBaseAddress = uintptr_t{1} << 54;
inline constexpr size_t kTensorAlignment = 256;

class Session;

/// The context of one of our ggml buffers.
struct Allocation {
  Session& session;
  BufferId buffer;
  uint64_t bytes;
  std::unordered_set<uint64_t> weights;  ///< The offsets of tensors declared as weights so far.
};

/// The tensor lies in a buffer of ours.
inline Allocation& allocation_of(const Host& host, const ggml::Tensor& tensor) {
  return *static_cast<Allocation*>(host.context_of(tensor.root().buffer));
}

inline uint64_t offset_of(const ggml::Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) - kBaseAddress;
}

}  // namespace outboard::plugin
