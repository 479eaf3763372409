// Every buffer and launch of a package at one size. It needs no GPU.
#pragma once

#include "models/layer_package/package.h"

namespace outboard::layer_package {

struct PlannedBuffer {
  std::string_view name;
  Extent tokens;
  uint64_t bytes;
};

struct PlannedLaunch {
  size_t layer;
  std::string entry;
  Extent tokens;
  Shift shift;
  Dimensions grid;
  Dimensions block;
};

struct LaunchPlan {
  std::vector<PlannedBuffer> buffers;  ///< In the preset's order.
  std::vector<PlannedLaunch> preparation;
  std::vector<std::vector<PlannedLaunch>> phases;
};

// These throw invalid_argument for a size that the preset does not take.
std::vector<PlannedBuffer> plan_buffers(const Package& package, Extent size);
LaunchPlan plan_launches(const Package& package, const PackageCode& code, Extent size);

/// The one argument of a launch. `buffers` has an address for each of the plan's.
std::vector<std::byte> parameter_block(const Preset& preset, const PlannedLaunch& launch,
                                       const std::byte* weights,
                                       std::span<std::byte* const> buffers);

}  // namespace outboard::layer_package
