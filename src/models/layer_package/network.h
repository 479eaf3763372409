// hipnet.bin: which preset a package is, and each layer's name, shift and weights.
#pragma once

#include <string>
#include <vector>

#include "formats/stored_tensor.h"
#include "models/layer_package/preset.h"

namespace outboard::layer_package {

inline constexpr std::string_view kNetworkFile = "hipnet.bin";

struct Layer {
  std::string name;  ///< A C identifier, so it is safe in a path.
  Shift shift;
  formats::SharedBytes weights;
};

struct Network {
  const Preset* preset = nullptr;
  std::vector<Layer> layers;  ///< One for each of the preset's.
};

/// Throws invalid_argument for anything that disagrees with the preset.
Network parse_network(const formats::SharedBytes& bytes);

}  // namespace outboard::layer_package
