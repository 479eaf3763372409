#pragma once

#include <filesystem>
#include <string_view>

namespace outboard::check {

/// A file of reference data, which is no part of the repository: it lies in `shared/` beside the
/// checkout. A test that needs one skips without it, and has "SharedData" in its name.
inline std::filesystem::path shared_file(std::string_view name) {
  return std::filesystem::path(OUTBOARD_SHARED_DATA) / name;
}

}  // namespace outboard::check
