#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "formats/stored_tensor.h"

namespace outboard::formats {

/// The whole of a regular file, read-only.
SharedBytes map_file(const std::filesystem::path& path);

/// Runs `read`, and puts `place` before the message of any Error that it throws.
void reading(std::string_view place, const std::function<void()>& read);

/// Text from a file, made fit for a terminal: bounded, and without control characters.
std::string printable(std::string_view text);

}  // namespace outboard::formats
