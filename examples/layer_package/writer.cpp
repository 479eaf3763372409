#include "layer_package/writer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "check/random.h"
#include "formats/mapped_file.h"
#include "layer_package/model.h"
#include "models/layer_package/package.h"
#include "tensor/float16.h"

namespace outboard::example {
namespace {

using layer_package::Preset;

// The encoders' are even, so that no window parts a square of tokens that they merge.
constexpr layer_package::Shift kShiftsOfM[] = {{0, 0}, {4, 4}, {0, 0}, {4, 4}, {1, 6},
                                               {7, 3}, {2, 0}, {6, 4}, {5, 2}, {4, 4}};

std::span<const LayerShape> shapes_of(const Preset& preset) {
  if (preset.name == "M") return kShapesOfM;
  return kShapesOfK;
}

LayerShape shape_in_role(const Preset& preset, std::string_view role) {
  return *std::ranges::find_if(shapes_of(preset), [&](const LayerShape& shape) {
    return std::string_view(shape.name).find(role) != std::string_view::npos;
  });
}

// Scaled so that tokens stay near 1 through all layers, and every layer's attention matters.
std::vector<uint16_t> random_weights(const LayerShape& shape, check::Random& random) {
  const WeightLayout layout = weight_layout(shape);
  std::vector<uint16_t> weights(layout.count);
  const auto fill = [&](int first, int count, float middle, float reach) {
    for (uint16_t& weight : std::span(weights).subspan(first, count))
      weight = float_to_f16(random.uniform(middle - reach, middle + reach));
  };
  const auto fill_linear = [&](const Linear& linear, float gain) {
    fill(linear.matrix, linear.inputs * linear.outputs, 0, gain * std::sqrt(3.0F / linear.inputs));
    fill(linear.bias, linear.outputs, 0, 0.1F);
  };
  fill_linear(layout.embed, shape.kind == Kind::decoder ? 0.8F : 1);
  fill_linear(layout.qkv, 1);
  fill_linear(layout.project, 1);
  fill_linear(layout.expand, 1);
  fill_linear(layout.contract, 0.7F);
  fill_linear(layout.finish, shape.kind == Kind::decoder ? 0.65F : 0.8F);
  for (const Norm& norm : {layout.before_attention, layout.before_expansion}) {
    fill(norm.gain, shape.core, 1, 0.2F);
    fill(norm.bias, shape.core, 0, 0.1F);
  }
  fill(layout.position_bias, layout.count - layout.position_bias, 0, 2);
  return weights;
}

template <typename... Numbers>
void append_numbers(std::string& bytes, Numbers... numbers) {
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
}

std::string manifest_text(const Preset& preset, const std::filesystem::path& folder) {
  std::vector<std::string> lengths;
  std::vector<std::string> files = {std::string(layer_package::kNetworkFile)};
  for (const LayerShape& shape : shapes_of(preset)) {
    lengths.push_back(fmt::format(R"("{}": {})", shape.name, 2 * weight_layout(shape).count));
    for (const DeviceKind vendor : {DeviceKind::cuda, DeviceKind::hip})
      files.push_back(layer_package::code_file_name(vendor, shape.name));
  }
  std::vector<std::string> checksums;
  for (const std::string& file : files) {
    if (!exists(folder / file)) continue;
    const Digest checksum = layer_package::checksum_of(formats::map_file(folder / file));
    checksums.push_back(fmt::format(R"("{}": "{}")", file, to_hex(checksum)));
  }
  return fmt::format(R"({{
  "version": 1,
  "input_token_bytes": {},
  "output_token_bytes": {},
  "spare_bytes": 0,
  "weight_bytes": {{
    {}
  }},
  "sha256": {{
    {}
  }}
}}
)",
                     2 * shapes_of(preset).front().input, 2 * shapes_of(preset).back().result,
                     fmt::join(lengths, ",\n    "), fmt::join(checksums, ",\n    "));
}

}  // namespace

std::string network_file(const Preset& preset) {
  constexpr size_t kNameBytes = 32;
  const uint64_t table_end = 16 + 64 * preset.layers.size();
  check::Random random(preset.layers.size());
  std::string table(preset.magic);
  append_numbers(table, static_cast<uint32_t>(preset.layers.size()), uint32_t{0});
  std::string blobs;
  for (size_t index = 0; index < preset.layers.size(); ++index) {
    const layer_package::LayerRule& rule = preset.layers[index];
    const LayerShape shape = shape_in_role(preset, rule.role);
    const std::vector<uint16_t> weights = random_weights(shape, random);
    const uint64_t length = weights.size() * sizeof(uint16_t);
    table += shape.name;
    table.append(kNameBytes - std::string_view(shape.name).size(), '\0');
    append_numbers(table, rule.shifts.empty() ? kShiftsOfM[index] : rule.shifts[0], rule.divisor,
                   uint32_t{0}, table_end + blobs.size(), length);
    blobs.append(reinterpret_cast<const char*>(weights.data()), length);
  }
  return table + blobs;
}

void write_package(const Preset& preset, const std::filesystem::path& folder) {
  create_directories(folder);
  write_file(folder / layer_package::kNetworkFile, network_file(preset));
  write_file(folder / layer_package::kManifestFile, manifest_text(preset, folder));
}

std::vector<uint16_t> random_tokens(layer_package::Extent grid) {
  static_assert(kShapesOfM[0].input == kShapesOfK[0].input);
  check::Random random(grid.width);
  std::vector<uint16_t> tokens(int64_t{grid.width} * grid.height * kShapesOfM[0].input);
  for (uint16_t& value : tokens) value = float_to_f16(random.uniform(-1.7F, 1.7F));
  return tokens;
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  require((file << bytes).flush().good(), "cannot write {}", path.string());
}

}  // namespace outboard::example
