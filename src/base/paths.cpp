#include "base/paths.h"

#include <dlfcn.h>

namespace outboard {
namespace {

std::filesystem::path own_file() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&own_file), &info);
  std::filesystem::path named = info.dli_fname != nullptr ? info.dli_fname : "";
#ifdef __linux__
  // For a program, the name is only argv[0].
  if (named.filename().string().find(".so") == std::string::npos) return "/proc/self/exe";
#endif
  return named;
}

}  // namespace

std::filesystem::path library_folder() {
  return std::filesystem::weakly_canonical(own_file()).parent_path().parent_path() / "lib";
}

}  // namespace outboard
