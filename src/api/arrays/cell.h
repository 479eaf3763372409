// The elements that arrays are views of: on the device, or still to be computed.
#pragma once

#include <atomic>
#include <optional>

#include "api/arrays/store.h"

namespace outboard::arrays {

struct Cell;

inline constexpr int kMaxOperands = 4;

/// Some of a cell's elements, as a node sees them.
struct View {
  uint64_t offset = 0;
  Layout layout;
};

/// One node. An operation has several only if it has more dimensions than a node can take.
struct Piece {
  std::array<View, kMaxOperands> inputs;
  View output;
};

/// Whether an operation may stay in f32 between two others, which is what lets them fuse.
struct Widening {
  bool gives = false;
  bool takes = false;
};

struct Recipe {
  Op op;
  Parameters parameters;
  Widening widening;
  std::array<std::shared_ptr<Cell>, kMaxOperands> inputs;
  std::vector<Piece> pieces;
};

/// Shared by all that was queued between two waits. A server reports a failure only at the next
/// wait, and does not say whose it was, so then none of it can be trusted.
struct Outcome {
  std::optional<Error> failure;
};

/// One without elements has neither a recipe nor a lease.
struct Cell {
  // Fixed from the start, so that operations can be built without the queue's lock.
  Type type = Type::f32;
  uint64_t bytes = 0;
  std::optional<float> scalar;  ///< A number that takes the type of the array that it meets.

  uint64_t began_at = 0;  ///< Its queue's `stored_bytes` when its oldest pending part was made.

  std::atomic<int> depth{0};  ///< At least that of the recipes beneath it.

  // Under the queue's lock.
  std::unique_ptr<Recipe> recipe;
  bool was_computed = false;  ///< In passing, without being stored.
  std::unique_ptr<Lease> lease;
  std::shared_ptr<const Outcome> outcome;
};

}  // namespace outboard::arrays
