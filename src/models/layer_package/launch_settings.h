// How a layer's code wants to be launched, from its entry points and its d4r_ globals.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "device/native_code.h"
#include "models/layer_package/code_file.h"

namespace outboard::layer_package {

struct EntryPoint {
  std::string name;
  std::optional<Dimensions> grid;  ///< Without one, there is a block for each window.
  Dimensions block;
};

struct LaunchSettings {
  std::optional<EntryPoint> prep;
  std::vector<EntryPoint> steps;  ///< The layer's own, then its post steps.
};

/// `sharers` is the number of layers with this name. Throws for whatever looks like a setting or an
/// entry point and would have no effect.
LaunchSettings read_launch_settings(const CodeImage& image, const std::string& name, int sharers);

}  // namespace outboard::layer_package
