// Products of i8 with sums in i32.
#pragma once

#include "device/gpu/kernels/stored.h"

namespace outboard::gpu {

/// Whether rows are dense and made of aligned pieces of 16 bytes, as every product wants them.
bool has_byte_rows(const Tensor& matrices);
/// Copies into that form, in Context::work. Rows grow by zeros.
Stored add_byte_rows(Launches& launches, const Tensor& matrices);
/// Of inputs in that form, for where the vendor's library cannot be used.
void add_byte_product(Launches& launches, const Stored& weights, const Stored& x,
                      const Tensor& output);

}  // namespace outboard::gpu
