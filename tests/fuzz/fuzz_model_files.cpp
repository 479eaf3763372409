// Any bytes, as a model, an index of shards, a vocabulary, a picture or a file of a layer package,
// give an Error or something sound.
#include <cstdlib>

#include "formats/pictures/alpha.h"
#include "formats/pictures/files.h"
#include "formats/readers.h"
#include "models/layer_package/package.h"
#include "models/rwkv/checkpoint.h"

namespace outboard::fuzz {
namespace {

void use_tokenizer(const rwkv::Tokenizer& tokenizer) {
  for (int32_t id = 1; id < tokenizer.size(); ++id) {
    const std::string_view bytes = tokenizer.bytes(id);
    if (!bytes.empty() && tokenizer.encode(bytes) != std::vector{id}) std::abort();
  }
}

void read_as_model(const formats::SharedBytes& input) {
  const formats::TensorFile file = formats::parse_tensor_file(input);
  for (const auto& [name, tensor] : file.tensors) {
    if (std::ssize(tensor.bytes) != formats::dense_bytes(tensor.type, tensor.shape)) std::abort();
    if (is_real(tensor.type) && tensor.bytes.size() <= input.size()) tensor.to_floats();
  }
  if (const auto* tokens = file.find_metadata<std::vector<std::string>>("tokenizer.ggml.tokens")) {
    use_tokenizer(rwkv::Tokenizer::from_gguf(*tokens));
  }
  rwkv::read_checkpoint(file);
}

void read_as_index(const formats::SharedBytes& input) { formats::shard_names(input.text()); }

void read_as_vocabulary(const formats::SharedBytes& input) {
  const std::string text = rwkv::Utf8Stream().append(input.text().substr(0, 64));
  if (rwkv::Utf8Stream().append(text) != text) std::abort();
  use_tokenizer(rwkv::Tokenizer::parse(input.text()));
}

void read_as_network(const formats::SharedBytes& input) {
  for (const layer_package::Layer& layer : layer_package::parse_network(input).layers) {
    if (layer.weights.end() > input.end() || layer.name.find('/') != layer.name.npos) std::abort();
  }
}

void read_as_manifest(const formats::SharedBytes& input) {
  layer_package::parse_manifest(input.text());
}

template <DeviceKind kVendor>
void read_as_code(const formats::SharedBytes& input) {
  for (const layer_package::CodeImage& image : layer_package::parse_code_file(input, kVendor))
    layer_package::read_launch_settings(image, "n", 2);
}

void read_as_picture(const formats::SharedBytes& input) {
  constexpr int64_t kMostPixels = 1 << 14;
  pictures::Notes notes;
  const pictures::Picture picture = pictures::decode(input.text(), notes, kMostPixels);
  if (std::ssize(picture.bytes) != picture.height * picture.row_bytes()) std::abort();
  const auto format = static_cast<pictures::Format>(input.size() % 3);
  pictures::encode(with_channels_of(picture, visible_colours(picture)), format, notes);
}

void read_in_every_way(const formats::SharedBytes& input) {
  for (const auto read :
       {read_as_model, read_as_index, read_as_vocabulary, read_as_picture, read_as_network,
        read_as_manifest, read_as_code<DeviceKind::cuda>, read_as_code<DeviceKind::hip>}) {
    try {
      read(input);
    } catch (const Error&) {
      // A refusal is the right answer to most inputs.
    }
  }
}

}  // namespace
}  // namespace outboard::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  outboard::fuzz::read_in_every_way({std::as_bytes(std::span(bytes, size)), nullptr});
  return 0;
}
