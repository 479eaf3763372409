// Finds a model's files: its tensors and its vocabulary.
#include "formats/download.h"
#include "formats/mapped_file.h"
#include "models/rwkv/checkpoint.h"

namespace outboard::rwkv {

formats::TensorFile open_model(const std::string& name) {
  return formats::open_tensor_file(formats::locate_model(name, {kVocabularyFile}));
}

std::optional<Tokenizer> find_tokenizer(const formats::TensorFile& file) {
  const auto* kind = file.find_metadata<std::string>("tokenizer.ggml.model");
  const auto* tokens = file.find_metadata<std::vector<std::string>>("tokenizer.ggml.tokens");
  const std::filesystem::path beside = file.path.parent_path() / kVocabularyFile;
  std::optional<Tokenizer> found;
  if (kind != nullptr && *kind == "rwkv" && tokens != nullptr) {
    formats::reading(file.path.string(), [&] { found = Tokenizer::from_gguf(*tokens); });
  } else if (std::error_code ignored; std::filesystem::exists(beside, ignored)) {
    found = Tokenizer::load(beside);
  }
  return found;
}

}  // namespace outboard::rwkv
