// What the patterns that follow a graph node by node share.
#pragma once

#include "device/gpu/lowering/families.h"
#include "plan/trace.h"

namespace outboard::gpu {

/// Of f32 that can be read 16 bytes at a time.
inline bool has_wide_rows(const Value& value) {
  return value.layout.type == Type::f32 && value.offset % 16 == 0 && value.layout.has_row_pitch(16);
}

inline bool is_wide_and_dense(const Value& value) {
  return has_wide_rows(value) && value.layout.is_dense();
}

/// Whether `vector` has one element for each of the `channels` that lie first in `whole`.
inline bool is_per_channel(const Value& vector, const Layout& whole, int64_t channels) {
  const Shape& shape = vector.layout.shape;
  return is_wide_and_dense(vector) && vector.layout.elements() == channels &&
         shape[0] == whole.shape[0] && (shape[0] == channels || shape[1] == whole.shape[1]) &&
         shape[2] * shape[3] == 1;
}

/// The first member of a traced step with this role, or null.
template <typename Role>
const Call* call_in(const BoundStep& step, Role role) {
  const std::vector<Call>& calls = step.branches[0];
  const auto found = std::ranges::find(calls, static_cast<int>(role), &Call::role);
  return found != calls.end() ? &*found : nullptr;
}

}  // namespace outboard::gpu
