// Which steps the GPU's kernels can run, and the launches for each.
#pragma once

#include <span>

#include "device/gpu/kernels/launch.h"
#include "plan/plan.h"

namespace outboard::gpu {

std::span<const Pattern> fusion_patterns();

/// Whether this step would use the vendor's library, given Capabilities::blas.
bool suits_blas(const BoundStep& step);

void lower(const BoundStep& step, Launches& launches);

}  // namespace outboard::gpu
