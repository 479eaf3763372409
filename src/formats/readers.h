// One reader for each format. `parse_tensor_file` chooses among them.
#pragma once

#include "base/error.h"
#include "formats/tensor_file.h"

namespace outboard::formats {

TensorFile read_safetensors(const SharedBytes& bytes);
TensorFile read_gguf(const SharedBytes& bytes);
TensorFile read_pytorch_archive(const SharedBytes& bytes);
/// What `torch.save` wrote before it used zip archives.
TensorFile read_pytorch_stream(const SharedBytes& bytes);

/// The files that an index of shards names, once each. They lie in the folder of the index.
std::vector<std::string> shard_names(std::string_view index);

inline void add_tensor(TensorFile& file, const std::string& name, StoredTensor tensor) {
  require(file.tensors.emplace(name, std::move(tensor)).second, "the name occurs twice");
}

/// Bounds the memory that a small file can claim by compressing or repeating its bytes.
class SizeAllowance {
 public:
  explicit SizeAllowance(uint64_t file_bytes) : left_(16 * file_bytes + (uint64_t{16} << 20)) {}

  void take(uint64_t bytes) {
    require(bytes <= left_, "the tensors' sizes are out of proportion to the file's");
    left_ -= bytes;
  }

 private:
  uint64_t left_;
};

}  // namespace outboard::formats
