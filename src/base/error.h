#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>

namespace outboard {

/// The numbers cross the wire, so they never change meaning.
enum class ErrorCode : uint8_t {
  invalid_argument = 1,  ///< The call was wrong; the workspace is still usable.
  out_of_memory = 2,
  unsupported = 3,     ///< A valid request that this device or build cannot serve.
  device_failure = 4,  ///< The device is missing or broken.
  link_failure = 5,    ///< The peer cannot be reached, or no longer answers.
  protocol = 6,        ///< The peer sent something that is not a message of ours.
};

/// The one exception type that Outboard throws.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args arguments);

template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> format,
                       const Args&... arguments) {
  throw_error(code, format, fmt::make_format_args(arguments...));
}

/// Rejects a caller's input. The arguments are evaluated either way, so keep them cheap.
template <typename... Args>
void require(bool holds, fmt::format_string<const Args&...> format, const Args&... arguments) {
  if (!holds) [[unlikely]] {
    throw_error(ErrorCode::invalid_argument, format, fmt::make_format_args(arguments...));
  }
}

}  // namespace outboard
