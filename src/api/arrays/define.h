// From an operation on arrays of any rank to nodes, which have four dimensions.
#pragma once

#include <initializer_list>

#include "api/arrays/array.h"

namespace outboard::arrays {

struct Definition {
  std::string_view name;  ///< For errors.
  Op op;
  Parameters parameters;
  /// How many of each array's last dimensions the operation gives a meaning. The rest broadcast.
  int own_dimensions = 0;
  /// A bit for each input that a node cannot broadcast.
  unsigned rigid_inputs = 0;
  Widening widening;
  /// Joins dimensions even if a node could take them all. That can keep a chain from fusing.
  bool always_join = false;
};

/// Gives the new cell under `result`, which is a view of all of it, its recipe. The shapes have
/// been checked. A null input is left out.
void define(const Array& result, const Definition& definition,
            std::initializer_list<const Array*> inputs);

/// Throws unless the arrays, of which any but the first may be null, are in one queue.
void require_one_queue(std::string_view name, std::initializer_list<const Array*> arrays);

}  // namespace outboard::arrays
