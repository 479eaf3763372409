// Each operation in its plainest form: one thread, any strides, sums in double.
#pragma once

#include "plan/plan.h"

namespace outboard::cpu::reference {

/// Returns false if an index lay outside its table.
[[nodiscard]] bool run(const Call& call);

}  // namespace outboard::cpu::reference
