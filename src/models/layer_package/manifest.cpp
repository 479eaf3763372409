#include "models/layer_package/manifest.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.h"
#include "formats/json.h"

namespace outboard::layer_package {
namespace {

constexpr int64_t kMostTokenBytes = 4096;

const std::vector<formats::Json>& distinct_members(const formats::Json& object) {
  std::set<std::string_view> keys;
  for (const formats::Json& member : object.children()) {
    require(!member.key.empty(), "it has a list, or an empty key, where named values belong");
    require(keys.insert(member.key).second, "'{}' is given twice", member.key);
  }
  return object.children();
}

int64_t integer_within(const formats::Json& member, int64_t least, int64_t most) {
  const int64_t value = member.integer();
  require(value >= least && value <= most, "'{}' is {}, and must be within {} to {}", member.key,
          value, least, most);
  return value;
}

Digest checksum_in(const formats::Json& member) {
  std::string digits = member.text();
  for (char& digit : digits) digit = static_cast<char>(std::tolower(static_cast<uint8_t>(digit)));
  const std::optional<Digest> digest = parse_digest(digits);
  require(digest.has_value(), "the checksum of '{}' is not 64 hexadecimal digits", member.key);
  return *digest;
}

}  // namespace

Manifest parse_manifest(std::string_view text) {
  const formats::Json root = formats::Json::parse(text);
  const int64_t version = root.at("version").integer();
  require(version == kManifestVersion, "it is of version {}, and this Outboard reads {}", version,
          kManifestVersion);
  Manifest manifest;
  for (const formats::Json& member : distinct_members(root)) {
    if (member.key == "input_token_bytes") {
      manifest.input_token_bytes = integer_within(member, 1, kMostTokenBytes);
    } else if (member.key == "output_token_bytes") {
      manifest.output_token_bytes = integer_within(member, 1, kMostTokenBytes);
    } else if (member.key == "spare_bytes") {
      manifest.spare_bytes = integer_within(member, 0, kMostSpareBytes);
    } else if (member.key == "weight_bytes") {
      auto& lengths = manifest.weight_bytes.emplace();
      for (const formats::Json& layer : distinct_members(member))
        lengths[layer.key] = integer_within(layer, 1, INT64_MAX);
    } else if (member.key == "sha256") {
      auto& checksums = manifest.sha256.emplace();
      for (const formats::Json& file : distinct_members(member))
        checksums[file.key] = checksum_in(file);
    } else {
      require(member.key == "version",
              "'{}' is not one of version, input_token_bytes, output_token_bytes, spare_bytes, "
              "weight_bytes and sha256",
              member.key);
    }
  }
  return manifest;
}

}  // namespace outboard::layer_package
