// Named tensors from a safetensors, GGUF or PyTorch file. A file is untrusted: whatever is wrong
// with it is an Error that names the file and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "formats/stored_tensor.h"

namespace outboard::formats {

/// Booleans are integers. Lists of anything but strings are left out.
using MetadataValue = std::variant<int64_t, double, std::string, std::vector<std::string>>;

struct TensorFile {
  std::filesystem::path path;  ///< The file that was read, or the index of its shards.
  /// Types that Outboard lacks are converted: f64 to f32, u8 to i16, bool to i8.
  std::map<std::string, StoredTensor, std::less<>> tensors;
  /// The file's own keys, and those of a config.json beside it under the prefix "config.".
  std::map<std::string, MetadataValue, std::less<>> metadata;

  /// Null if the key is missing or holds another kind of value.
  template <typename T>
  const T* find_metadata(std::string_view key) const {
    const auto found = metadata.find(key);
    return found == metadata.end() ? nullptr : std::get_if<T>(&found->second);
  }
};

/// Opens a file, an index of shards, or a folder that holds one model. The content decides the
/// format, not the suffix. Tensors are mapped, and may outlive the result.
TensorFile open_tensor_file(const std::filesystem::path& path);

/// The same for the bytes of one file.
TensorFile parse_tensor_file(const SharedBytes& bytes);

}  // namespace outboard::formats
