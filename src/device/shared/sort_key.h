#pragma once

#include "graph/op.h"
#include "tensor/tensor.h"

namespace outboard {

/// Keys rise in the order that argsort wants, and all differ. The low half is the column.
OUTBOARD_PORTABLE uint64_t sort_key(Order order, float value, uint32_t column) {
  constexpr uint32_t kSign = 1U << 31;
  constexpr uint32_t kInfiniteBits = 0x7f800000;
  const bool ascending = order == Order::ascending || order == Order::nan_then_ascending;
  const uint32_t nan_rank = order <= Order::descending ? UINT32_MAX : 0;
  const auto bits = reinterpret_bits<uint32_t>(ascending ? value : -value);
  const uint32_t magnitude = bits & ~kSign;
  const uint32_t rank = bits == magnitude ? kSign + magnitude : kSign - magnitude;
  return uint64_t{magnitude > kInfiniteBits ? nan_rank : rank} << 32 | column;
}

}  // namespace outboard
