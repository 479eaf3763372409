// Weights in the layout that the product kernels want. packed_tile.cuh describes it.
#pragma once

#include "device/gpu/kernels/launch.h"
#include "tensor/layout.h"

namespace outboard::gpu {

inline constexpr int kTileRows = 16;
inline constexpr int kTileColumns = 256;

/// 0 for a type that has no packed form.
int packed_tile_bytes(Type type);
/// What a kernel must fetch to work on half of a tile's columns.
int packed_half_bytes(Type type);
/// 0 for a matrix that is better left as it is.
uint64_t packed_bytes(const Layout& layout);

void add_pack(Launches& launches, std::byte* packed, const std::byte* dense, const Layout& layout);
void add_unpack(Launches& launches, std::byte* dense, const std::byte* packed,
                const Layout& layout);

}  // namespace outboard::gpu
