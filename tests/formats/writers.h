// Writes the files that the readers are tested and fuzzed on.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/tensor_file.h"

namespace outboard::formats {

using Tensors = decltype(TensorFile::tensors);
using Metadata = decltype(TensorFile::metadata);

template <typename T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

SharedBytes shared(std::string_view bytes);
StoredTensor make_tensor(Type type, const Extents& shape, const std::vector<float>& values);

std::string safetensors_file(std::string_view header, std::string_view data);
std::string safetensors_file(const Tensors& tensors);
std::string gguf_file(const Tensors& tensors, const Metadata& metadata);
std::string zip_file(const std::map<std::string, std::string>& entries, bool compressed = false);

/// Pieces of pickles, in protocol 2.
std::string pickled_text(std::string_view text);
std::string pickled_view(std::string_view storage_class, std::string_view key, int64_t offset,
                         const Extents& shape, const Extents& strides);
/// `members` are pickled keys and values by turns.
std::string pickled_dictionary(std::string_view members);

using Storages = std::map<std::string, std::string>;
std::string pytorch_archive(std::string_view object, const Storages& storages,
                            bool compressed = false);
std::string pytorch_archive(const Tensors& tensors);
/// The storages hold f32.
std::string pytorch_stream(std::string_view object, const Storages& storages);

}  // namespace outboard::formats
