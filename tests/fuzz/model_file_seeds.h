#pragma once

#include <numeric>
#include <string>
#include <vector>

#include "formats/pictures/files.h"
#include "formats/pictures/profiles.h"
#include "formats/rwkv_samples.h"
#include "models/layer_package/sample_package.h"

namespace outboard::fuzz {

inline std::vector<std::string> picture_seeds() {
  using pictures::Format;
  std::vector<std::string> seeds;
  for (int channels = 1; channels <= 4; ++channels) {
    pictures::Picture picture = pictures::Picture::blank(5, 3, channels, channels == 2 ? 16 : 8);
    std::iota(picture.bytes.begin(), picture.bytes.end(), 0);
    if (channels % 2 == 1) picture.profile = pictures::profile_of({.gamma = 1.8}, channels == 1);
    pictures::Notes notes;
    for (const Format format : {Format::png, Format::jpeg, Format::webp}) {
      seeds.push_back(encode(picture, format, notes));
    }
  }
  // The first JPEG again, with EXIF data that says to turn it.
  const std::string turned(
      "\xff\xe1\0\x1e"
      "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0",
      32);
  seeds.push_back(std::string(seeds[1]).insert(2, turned));
  return seeds;
}

/// Every layer has the same eight bytes of weights.
inline std::string small_network(const layer_package::Preset& preset) {
  const uint64_t table_end = 16 + 64 * preset.layers.size();
  std::string file = example::network_file(preset).substr(0, table_end + 8);
  for (size_t layer = 0; layer < preset.layers.size(); ++layer) {
    file = layer_package::with_field(file, layer, layer_package::kPositionField,
                                     std::array<uint64_t, 2>{table_end, 8});
  }
  return file;
}

inline std::vector<std::string> model_file_seeds() {
  constexpr int64_t kWidth = 4;
  const formats::Tensors few{
      {"a", formats::make_tensor(Type::q8_0, {1, 32}, rwkv::sample_values("a", 32))}};
  const formats::Storages storages{{"0", formats::raw<float>({0, 1, 2, 3, 4, 5})}};
  const std::string views = formats::pickled_dictionary(
      formats::pickled_text("params") +
      formats::pickled_dictionary(formats::pickled_text("a") +
                                  formats::pickled_view("FloatStorage", "0", 0, {3, 2}, {1, 3})));
  return {
      formats::safetensors_file(R"({"a":{"dtype":"F64","shape":[1],"data_offsets":[0,8]}})",
                                "12345678"),
      safetensors_file(sample_model(rwkv::Family::blinkdl, kWidth)),
      safetensors_file(sample_model(rwkv::Family::older_fla, kWidth)),
      gguf_file(few, rwkv::sample_gguf_keys()),
      gguf_file(sample_model(rwkv::Family::gguf, kWidth), rwkv::sample_gguf_keys(kWidth)),
      formats::pytorch_archive(views, storages),
      formats::pytorch_archive(views, storages, true),
      formats::pytorch_stream(views, storages),
      small_network(layer_package::preset_m()),
      small_network(layer_package::preset_k()),
      layer_package::sample_cubin(layer_package::sample_code("n", 2)),
      R"({"version": 1, "spare_bytes": 0, "weight_bytes": {"n": 8}, "sha256": {"a": "00"}})",
      R"({"weight_map": {"a": "1.safetensors"}})",
      "1 '1' 1\n2 b'\\x80' 1\r\n3 \"'\\u2002\\n\" 5\n4 '1 ' 2\n",
  };
}

}  // namespace outboard::fuzz
