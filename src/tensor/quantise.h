// Weights to a block format, on the host. Beyond what `encode_row` can do, which a GPU must be able
// to repeat for a KV cache, this searches for the scales of the K formats.
#pragma once

#include <cstddef>
#include <span>

#include "tensor/type.h"

namespace outboard {

bool can_quantise(Type type);
/// `values` are a whole number of blocks. For a quantised type they are finite, and fit f16.
void quantise_row(Type type, std::span<const float> values, std::byte* row);

}  // namespace outboard
