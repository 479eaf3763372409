// The element types of safetensors and PyTorch files.
#pragma once

#include <string_view>

#include "formats/stored_tensor.h"

namespace outboard::formats {

struct ScalarType {
  std::string_view safetensors_name;
  std::string_view storage_class;  ///< PyTorch's.
  int64_t bytes;
  Type type;
  /// For the types that Outboard lacks: makes elements of `type` from the file's.
  SharedBytes (*convert)(const SharedBytes&) = nullptr;

  int64_t bytes_of(const Extents& shape) const;
  StoredTensor tensor(Extents shape, const SharedBytes& data) const;
};

/// Null for a name that is not known.
const ScalarType* find_safetensors_type(std::string_view name);
const ScalarType* find_storage_class(std::string_view name);

}  // namespace outboard::formats
