// The one gate between a caller's graph and the kernels, which trust what passes it.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace outboard {

inline constexpr size_t kMaxNodes = 1 << 16;
inline constexpr size_t kMaxValues = 1 << 18;
/// Kernels count columns and rows in 32 bits.
inline constexpr int64_t kMaxExtent = INT32_MAX - (1 << 20);
inline constexpr uint64_t kMaxStorageBytes = uint64_t{1} << 44;

/// Returns a buffer's size, or throws if there is no such buffer.
using BufferSizes = std::function<uint64_t(BufferId)>;

/// Throws an invalid_argument Error that names the first offending value or node.
void validate(const Graph& graph, const BufferSizes& buffer_size);

/// The part of validation that needs no storage: layouts, then the operation's shape rule.
void validate(const Signature& signature);

}  // namespace outboard
