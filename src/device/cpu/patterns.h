#pragma once

#include <span>

#include "plan/pattern.h"

namespace outboard::cpu {

/// The one kind of step that the CPU fuses: products of packed weights with the same input, such
/// as q, k and v, which quantise it once and share a loop; two of them may end in a gate. Other
/// operations take too little of a token's time on a CPU to gain by it.
std::span<const Pattern> fusion_patterns();

}  // namespace outboard::cpu
