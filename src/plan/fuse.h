#pragma once

#include <span>
#include <vector>

#include "plan/pattern.h"

namespace outboard {

/// Groups all nodes into steps. Each step starts at the earliest node left, and takes the pattern
/// that covers most nodes (the first such). A later node moves up to join it only if no byte that
/// it reads or writes is written, nor any that it writes is read, by a node that it passes.
std::vector<Step> fuse(const Graph& graph, std::span<const Pattern> patterns);

}  // namespace outboard
