#pragma once

#include "device/gpu/kernels/launch.h"
#include "plan/plan.h"

namespace outboard::gpu {

/// For linear_attention, wkv7, delta_rule and selective_scan.
void add_recurrence(Launches& launches, const Call& call);

}  // namespace outboard::gpu
