#pragma once

#include <span>

#include "plan/pattern.h"

namespace outboard::cpu {

/// The CPU fuses two kinds of step. Products of packed weights with the same input, such as q, k
/// and v, quantise it once and share a loop; two of them may end in a gate. And a chain of
/// elementwise operations passes over memory once.
std::span<const Pattern> fusion_patterns();

}  // namespace outboard::cpu
