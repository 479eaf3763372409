// Rows of any real type to floats and back, on the host.
#pragma once

#include <cstddef>
#include <span>

#include "tensor/type.h"

namespace outboard {

/// `stride` is the bytes between elements or blocks; `values` is a whole number of blocks.
void decode_row(Type type, const std::byte* row, int64_t stride, std::span<float> values);
/// The type must be encodable.
void encode_row(Type type, std::span<const float> values, std::byte* row, int64_t stride);

/// The same for rows without gaps.
void decode_row(Type type, const std::byte* row, std::span<float> values);
void encode_row(Type type, std::span<const float> values, std::byte* row);

}  // namespace outboard
