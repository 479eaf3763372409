// A package's folder, read and checked as far as that can be done without a GPU.
#pragma once

#include <filesystem>
#include <map>

#include "models/layer_package/launch_settings.h"
#include "models/layer_package/manifest.h"
#include "models/layer_package/network.h"

namespace outboard::layer_package {

struct LayerCode {
  std::string file;                  ///< Within the package.
  formats::SharedBytes bytes;        ///< A copy, so the driver gets what was checked.
  std::vector<std::string> targets;  ///< All that the file has.
  LaunchSettings settings;
};

/// By layer name.
using PackageCode = std::map<std::string, LayerCode>;

struct Package {
  std::filesystem::path folder;
  Network network;
  Manifest manifest;  ///< Its two token sizes are always set.
};

/// "cuda/NAME.cubin" or "hip/NAME.hsaco"
std::string code_file_name(DeviceKind vendor, std::string_view layer);

/// What sha256sum computes.
Digest checksum_of(std::span<const std::byte> bytes);

/// Throws invalid_argument, naming the file.
Package read_package(const std::filesystem::path& folder);

/// Likewise. With a card's `target`, such as "sm_90", throws unsupported for another card's code.
PackageCode read_code(const Package& package, DeviceKind vendor, std::string_view target = {});

}  // namespace outboard::layer_package
