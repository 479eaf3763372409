#pragma once

#include "device/gpu/kernels/launch.h"
#include "plan/plan.h"

namespace outboard::gpu {

/// Returns false unless the operation is one of device/shared/formulas.h.
bool add_formula(Launches& launches, const Call& call);

}  // namespace outboard::gpu
