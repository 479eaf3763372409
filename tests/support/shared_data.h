#pragma once

#include <cstdlib>
#include <filesystem>
#include <string_view>

namespace outboard::check {

/// A file of reference data, which is no part of the repository: it lies in `shared/` beside the
/// checkout, or where OUTBOARD_SHARED_DATA says. A test that needs one skips without it, and has
/// "SharedData" in its name.
inline std::filesystem::path shared_file(std::string_view name) {
  const char* elsewhere = std::getenv("OUTBOARD_SHARED_DATA");
  return std::filesystem::path(elsewhere != nullptr ? elsewhere : OUTBOARD_SHARED_DATA) / name;
}

}  // namespace outboard::check
