#include "client/link_options.h"

#include <charconv>
#include <cstdlib>
#include <string_view>

#include "base/error.h"

namespace outboard {
namespace {

constexpr double kMostSeconds = 365 * 24 * 3600;

void read_seconds(const char* variable, double least, std::chrono::milliseconds& time) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == 0) return;
  const std::string_view text = value;
  double seconds = -1;
  const bool parsed = std::from_chars(text.begin(), text.end(), seconds).ptr == text.end();
  require(parsed && seconds >= least && seconds <= kMostSeconds,
          "{} is '{}', which is not a number of seconds from {:g} to {:.0f}", variable, text, least,
          kMostSeconds);
  time = std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

}  // namespace

LinkOptions link_options_from_environment() {
  LinkOptions options;
  read_seconds("OUTBOARD_SILENCE_TIMEOUT", 0.1, options.silence_timeout);
  read_seconds("OUTBOARD_RECONNECT_WINDOW", 0, options.reconnect_window);
  if (const char* name = std::getenv("OUTBOARD_CLIENT_NAME")) options.client_name = name;
  return options;
}

}  // namespace outboard
