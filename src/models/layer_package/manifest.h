// manifest.json: what hipnet.bin leaves unsaid, and the executor needs in order to check a package.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/hash.h"

namespace outboard::layer_package {

inline constexpr std::string_view kManifestFile = "manifest.json";
/// Also stands for the parameter blocks and launch globals that the kernels were built for.
inline constexpr int64_t kManifestVersion = 1;
/// How far past the end of a buffer a kernel may read, unless its package says less.
inline constexpr uint64_t kMostSpareBytes = 4096;

/// The defaults describe a package without one.
struct Manifest {
  uint32_t input_token_bytes = 0;  ///< These two are 0 if not given.
  uint32_t output_token_bytes = 0;
  uint64_t spare_bytes = kMostSpareBytes;
  std::optional<std::map<std::string, uint64_t>> weight_bytes;  ///< By layer name.
  std::optional<std::map<std::string, Digest>> sha256;          ///< By path within the package.
};

Manifest parse_manifest(std::string_view text);

}  // namespace outboard::layer_package
