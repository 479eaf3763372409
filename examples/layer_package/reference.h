// The example packages in plain f32 on the CPU. It shares their weights with the kernels and the
// executor, and none of their code: not the windows, the wiring or the cycle of shifts.
#pragma once

#include <span>
#include <vector>

#include "models/layer_package/network.h"

namespace outboard::example {

/// Outputs have a root mean square near 1. The kernels round to f16 between all their products.
inline constexpr float kTolerance = 0.02F;

/// `input` and the result are f16 tokens on the base grid.
std::vector<uint16_t> reference_output(const layer_package::Network& network,
                                       layer_package::Extent grid, int phase,
                                       std::span<const uint16_t> input);

struct Difference {
  float largest = 0;  ///< Infinite if a value is not finite.
  size_t index = 0;   ///< Of that value.
};

/// The two are equally long.
Difference difference_between(std::span<const uint16_t> found, std::span<const uint16_t> expected);

}  // namespace outboard::example
