// Which steps the GPU's kernels can run, and the launches for each.
#pragma once

#include <span>

#include "device/gpu/kernels/launch.h"
#include "plan/plan.h"

namespace outboard::gpu {

std::span<const Pattern> fusion_patterns();

void lower(const BoundStep& step, Launches& launches);

}  // namespace outboard::gpu
