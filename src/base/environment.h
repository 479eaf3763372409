#pragma once

#include <cstdlib>
#include <string_view>

namespace outboard {

/// Whether a variable is set to anything but "", "0", "false" or "off".
inline bool environment_flag(const char* name) {
  const char* set = std::getenv(name);
  const std::string_view value = set != nullptr ? set : "";
  return !value.empty() && value != "0" && value != "false" && value != "off";
}

}  // namespace outboard
