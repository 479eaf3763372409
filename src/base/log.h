// Diagnostics on stderr. OUTBOARD_LOG (debug, info, warn, error or off) sets how much is said.
#pragma once

#include <fmt/core.h>

#include <cstdint>

namespace outboard::log {

enum class Level : uint8_t { debug, info, warn, error };

void write(Level level, fmt::string_view format, fmt::format_args arguments);

template <typename... Args>
void debug(fmt::format_string<const Args&...> format, const Args&... arguments) {
  write(Level::debug, format, fmt::make_format_args(arguments...));
}

template <typename... Args>
void info(fmt::format_string<const Args&...> format, const Args&... arguments) {
  write(Level::info, format, fmt::make_format_args(arguments...));
}

template <typename... Args>
void warn(fmt::format_string<const Args&...> format, const Args&... arguments) {
  write(Level::warn, format, fmt::make_format_args(arguments...));
}

template <typename... Args>
void error(fmt::format_string<const Args&...> format, const Args&... arguments) {
  write(Level::error, format, fmt::make_format_args(arguments...));
}

}  // namespace outboard::log
