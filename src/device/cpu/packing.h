// Quantised matrices to the layout of packed_layout.h and back.
#pragma once

#include "device/cpu/machine.h"
#include "tensor/layout.h"

namespace outboard::cpu {

/// The size of one panel of a matrix whose type can be packed.
int64_t panel_bytes(const Machine& machine, const Layout& layout);

/// As Device::packed_bytes.
uint64_t packed_bytes(const Machine& machine, const Layout& layout);
void pack(const Machine& machine, std::byte* packed, const std::byte* dense, const Layout& layout);
void unpack(const Machine& machine, std::byte* dense, const std::byte* packed,
            const Layout& layout);

}  // namespace outboard::cpu
