#include "base/user_folders.h"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/error.h"

namespace outboard {
namespace {

// The rules say to ignore a relative path.
const char* absolute_path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value == '/' ? value : nullptr;
}

std::filesystem::path user_folder(const char* variable, const char* within_home) {
  using Path = std::filesystem::path;
  if (const char* chosen = absolute_path_in(variable)) return Path(chosen) / "outboard";
  if (const char* home = absolute_path_in("HOME")) return Path(home) / within_home / "outboard";
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> text{};
  getpwuid_r(geteuid(), &entry, text.data(), text.size(), &found);
  require(found != nullptr, "this user has no home folder: set HOME or {}", variable);
  return Path(entry.pw_dir) / within_home / "outboard";
}

}  // namespace

std::filesystem::path user_config_folder() { return user_folder("XDG_CONFIG_HOME", ".config"); }
std::filesystem::path user_cache_folder() { return user_folder("XDG_CACHE_HOME", ".cache"); }

}  // namespace outboard
