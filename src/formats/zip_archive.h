#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/readers.h"

struct zip;

namespace outboard::formats {

/// A zip archive in memory.
class ZipArchive {
 public:
  explicit ZipArchive(SharedBytes bytes);
  ~ZipArchive();

  std::vector<std::string> names() const;
  /// An entry that is not compressed, as none of PyTorch's is, is neither copied nor summed.
  std::optional<SharedBytes> read(const std::string& name, SizeAllowance& allowance);

 private:
  struct Source;
  std::unique_ptr<Source> source_;
  zip* archive_ = nullptr;
};

}  // namespace outboard::formats
