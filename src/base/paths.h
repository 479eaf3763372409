#pragma once

#include <filesystem>

namespace outboard {

/// Where Outboard's plugin and modules are: `lib/` beside the folder of the program or library that
/// this code is part of.
std::filesystem::path library_folder();

}  // namespace outboard
