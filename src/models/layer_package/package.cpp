#include "models/layer_package/package.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <algorithm>

#include "base/text.h"
#include "formats/mapped_file.h"

namespace outboard::layer_package {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostManifestBytes = uint64_t{1} << 20;
constexpr uint64_t kMostCodeBytes = uint64_t{64} << 20;
constexpr uint64_t kMostNetworkBytes = uint64_t{1} << 30;

formats::SharedBytes map_bounded(const fs::path& path, uint64_t most_bytes) {
  formats::SharedBytes bytes = formats::map_file(path);
  require(bytes.size() <= most_bytes, "{} has {}, and such a file may have {}", path.string(),
          format_bytes(bytes.size()), format_bytes(most_bytes));
  return bytes;
}

void verify_checksum(const Manifest& manifest, const std::string& file,
                     const formats::SharedBytes& bytes) {
  if (!manifest.sha256) return;
  const auto listed = manifest.sha256->find(file);
  require(listed != manifest.sha256->end(), "{} has checksums, but none for '{}'", kManifestFile,
          file);
  require(listed->second == checksum_of(bytes),
          "it is damaged, or from another build: its checksum is not the one in {}", kManifestFile);
}

void verify_weight_lengths(const Manifest& manifest, const Network& network) {
  if (!manifest.weight_bytes) return;
  for (size_t index = 0; index < network.layers.size(); ++index) {
    const Layer& layer = network.layers[index];
    const auto listed = manifest.weight_bytes->find(layer.name);
    require(listed != manifest.weight_bytes->end(), "{} has weight_bytes, but none for '{}'",
            kManifestFile, layer.name);
    require(listed->second == layer.weights.size(),
            "layer {} has {} bytes of weights, and {} says that {} reads {}", index,
            layer.weights.size(), kManifestFile, layer.name, listed->second);
  }
}

void settle_token_bytes(uint32_t& stated, const Preset& preset, size_t buffer) {
  const BufferRule& rule = preset.buffers[buffer];
  require(stated != 0 || rule.token_bytes != 0,
          R"(preset {} leaves the size of the caller's tokens open, so this file must give it: )"
          R"({{"version": {}, "input_token_bytes": N, "output_token_bytes": N}})",
          preset.name, kManifestVersion);
  if (stated == 0) stated = rule.token_bytes;
  require(rule.token_bytes == 0 || stated == rule.token_bytes,
          "'{}_token_bytes' is {}, and in preset {} it must be {}", rule.name, stated, preset.name,
          rule.token_bytes);
}

// No driver compares these, and a kernel built for the other preset would follow wild addresses.
void verify_arguments(const CodeImage& image, const std::string& name, const Preset& preset) {
  for (const auto& [kernel, bytes] : image.argument_bytes) {
    require(!kernel.starts_with(name) || bytes == preset.parameters.bytes,
            "{} takes {} bytes of arguments, and preset {} passes one block of {}", kernel, bytes,
            preset.name, preset.parameters.bytes);
  }
}

LayerCode read_layer_code(const Package& package, const std::string& name, DeviceKind vendor,
                          std::string_view target) {
  LayerCode code{code_file_name(vendor, name)};
  const formats::SharedBytes mapped = map_bounded(package.folder / code.file, kMostCodeBytes);
  code.bytes = formats::SharedBytes(std::vector(mapped.begin(), mapped.end()));
  formats::reading((package.folder / code.file).string(), [&] {
    const std::vector<CodeImage> images = parse_code_file(code.bytes, vendor);
    verify_checksum(package.manifest, code.file, code.bytes);
    for (const CodeImage& image : images) code.targets.push_back(image.target);
    const auto chosen = std::ranges::find_if(images, [&](const CodeImage& image) {
      return target.empty() || runs_on(image.target, target);
    });
    if (chosen == images.end()) {
      fail(ErrorCode::unsupported, "it is code for {}, which does not run on this {}",
           fmt::format("{}", fmt::join(code.targets, ", ")), target);
    }
    const auto sharers = std::ranges::count(package.network.layers, name, &Layer::name);
    code.settings = read_launch_settings(*chosen, name, static_cast<int>(sharers));
    verify_arguments(*chosen, name, *package.network.preset);
  });
  return code;
}

}  // namespace

std::string code_file_name(DeviceKind vendor, std::string_view layer) {
  return vendor == DeviceKind::cuda ? fmt::format("cuda/{}.cubin", layer)
                                    : fmt::format("hip/{}.hsaco", layer);
}

Digest checksum_of(std::span<const std::byte> bytes) {
  Digest digest{};
  SHA256(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), digest.data());
  return digest;
}

Package read_package(const fs::path& folder) {
  std::error_code ignored;
  require(fs::is_directory(folder, ignored),
          "{} is not a folder on this machine: a layer package is one, with {} in it",
          folder.string(), kNetworkFile);
  Package package{folder};
  Manifest& manifest = package.manifest;
  const fs::path manifest_path = folder / kManifestFile;
  if (fs::exists(fs::symlink_status(manifest_path, ignored))) {
    const formats::SharedBytes bytes = map_bounded(manifest_path, kMostManifestBytes);
    formats::reading(manifest_path.string(), [&] { manifest = parse_manifest(bytes.text()); });
  }

  const formats::SharedBytes bytes = map_bounded(folder / kNetworkFile, kMostNetworkBytes);
  formats::reading((folder / kNetworkFile).string(), [&] {
    package.network = parse_network(bytes);
    verify_weight_lengths(manifest, package.network);
    verify_checksum(manifest, std::string(kNetworkFile), bytes);
  });
  formats::reading(manifest_path.string(), [&] {
    settle_token_bytes(manifest.input_token_bytes, *package.network.preset, kInputBuffer);
    settle_token_bytes(manifest.output_token_bytes, *package.network.preset, kOutputBuffer);
  });
  return package;
}

PackageCode read_code(const Package& package, DeviceKind vendor, std::string_view target) {
  PackageCode code;
  for (const Layer& layer : package.network.layers) {
    if (!code.contains(layer.name))
      code.emplace(layer.name, read_layer_code(package, layer.name, vendor, target));
  }
  return code;
}

}  // namespace outboard::layer_package
