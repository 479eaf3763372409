// Outboard's own folders among the user's, by the XDG rules. Nothing is created here.
#pragma once

#include <filesystem>

namespace outboard {

/// These throw if the user has no home.
std::filesystem::path user_config_folder();
std::filesystem::path user_cache_folder();

}  // namespace outboard
