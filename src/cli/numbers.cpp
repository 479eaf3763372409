#include "cli/numbers.h"

#include <charconv>
#include <cmath>
#include <map>

#include "base/error.h"

namespace outboard::cli {

uint64_t parse_number(std::string_view text, std::string_view what, uint64_t least, uint64_t most) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  require(error == std::errc() && end == text.end() && number >= least && number <= most,
          "{} is a whole number from {} to {}, not '{}'", what, least, most, text);
  return number;
}

float parse_real(std::string_view text, std::string_view what, float least, float most) {
  float number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  require(error == std::errc() && end == text.end() && number >= least && number <= most,
          "{} is a number from {} to {}, not '{}'", what, least, most, text);
  return number;
}

std::chrono::milliseconds parse_duration(std::string_view text, std::string_view what) {
  constexpr double kLongestSeconds = 10 * 365 * 86'400.0;
  const std::map<std::string_view, double> seconds_in = {{"", 1},     {"s", 1},    {"m", 60},
                                                         {"min", 60}, {"h", 3600}, {"d", 86'400}};
  double amount = -1;
  const char* end = std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed).ptr;
  const auto unit = seconds_in.find({end, text.end()});
  const double seconds = unit != seconds_in.end() ? amount * unit->second : -1;
  require(seconds >= 0 && seconds <= kLongestSeconds,
          "{} is a number of seconds, or a time such as 10m, 24h or 7d, not '{}'", what, text);
  return std::chrono::milliseconds(std::llround(std::ceil(seconds * 1000)));
}

}  // namespace outboard::cli
