#pragma once

#include "check/trial.h"

namespace outboard::check {

/// A valid graph of transformer-like pieces, with unrelated nodes between their steps. Many results
/// land in one small arena, over each other and over inputs, as ggml's allocator puts them. Even
/// seeds use float32 weights alone, and so have a tolerance that no misplaced node can pass.
Trial random_graph(uint64_t seed);

}  // namespace outboard::check
