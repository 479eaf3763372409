#include "models/layer_package/launch_plan.h"

#include <algorithm>
#include <cstring>

#include "base/portable.h"

namespace outboard::layer_package {
namespace {

Extent divided(Extent grid, int32_t divisor) {
  return {grid.width / divisor, grid.height / divisor};
}

// A shift moves the windows up and left, so the edges have partial ones and nothing wraps around.
Dimensions windows_over(Extent tokens, Shift shift) {
  return {static_cast<uint32_t>(divide_up(tokens.width + shift.x, kWindowSide)),
          static_cast<uint32_t>(divide_up(tokens.height + shift.y, kWindowSide))};
}

}  // namespace

std::vector<PlannedBuffer> plan_buffers(const Package& package, Extent size) {
  const Extent base_grid = package.network.preset->base_grid(size);
  std::vector<PlannedBuffer> buffers;
  for (const BufferRule& rule : package.network.preset->buffers) {
    uint64_t token_bytes = rule.token_bytes;
    if (buffers.size() == kInputBuffer) token_bytes = package.manifest.input_token_bytes;
    if (buffers.size() == kOutputBuffer) token_bytes = package.manifest.output_token_bytes;
    const Extent tokens = divided(base_grid, rule.divisor);
    buffers.push_back({rule.name, tokens, token_bytes * tokens.width * tokens.height});
  }
  return buffers;
}

LaunchPlan plan_launches(const Package& package, const PackageCode& code, Extent size) {
  const Preset& preset = *package.network.preset;
  LaunchPlan plan{plan_buffers(package, size)};
  plan.phases.resize(preset.phases);
  for (size_t index = 0; index < preset.layers.size(); ++index) {
    const LayerRule& rule = preset.layers[index];
    const Layer& layer = package.network.layers[index];
    const auto launch_of = [&](const EntryPoint& entry, int phase) {
      const Extent tokens = divided(preset.base_grid(size), rule.divisor);
      const Shift shift = shift_in_phase(rule, layer.shift, phase);
      const Dimensions grid = entry.grid.value_or(windows_over(tokens, shift));
      return PlannedLaunch{index, entry.name, tokens, shift, grid, entry.block};
    };
    const LaunchSettings& settings = code.at(layer.name).settings;
    if (settings.prep) plan.preparation.push_back(launch_of(*settings.prep, 0));
    for (int phase = 0; phase < preset.phases; ++phase) {
      for (const EntryPoint& step : settings.steps)
        plan.phases[phase].push_back(launch_of(step, phase));
    }
  }
  return plan;
}

std::vector<std::byte> parameter_block(const Preset& preset, const PlannedLaunch& launch,
                                       const std::byte* weights,
                                       std::span<std::byte* const> buffers) {
  const ParameterLayout& layout = preset.parameters;
  std::vector<std::byte> block(layout.bytes);
  const auto put = [&](uint32_t offset, auto value) {
    static_assert(sizeof value == sizeof(uint64_t));
    std::memcpy(&block[offset], &value, sizeof(uint64_t));
  };
  const auto address_of = [&](std::string_view name) -> const std::byte* {
    const auto found = std::ranges::find(preset.buffers, name, &BufferRule::name);
    return found == preset.buffers.end() ? nullptr : buffers[found - preset.buffers.begin()];
  };
  const LayerRule& rule = preset.layers[launch.layer];
  put(layout.weights, weights);
  put(layout.shift, launch.shift);
  put(layout.grid, launch.tokens);
  put(layout.input, address_of(rule.input));
  put(layout.skip, address_of(rule.skip));
  put(layout.output, address_of(rule.output));
  put(layout.second_output, address_of(rule.second_output));
  return block;
}

}  // namespace outboard::layer_package
