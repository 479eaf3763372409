// The files of an example package, apart from its code.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "models/layer_package/preset.h"

namespace outboard::example {

/// hipnet.bin, with the same random weights every time.
std::string network_file(const layer_package::Preset& preset);

/// Writes that and a manifest, which has the checksums of the code that is in the folder already.
void write_package(const layer_package::Preset& preset, const std::filesystem::path& folder);

/// f16 input for a base grid, the same every time.
std::vector<uint16_t> random_tokens(layer_package::Extent grid);

/// Throws if that fails.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace outboard::example
