#include "base/size.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

#include "base/error.h"

namespace outboard {
namespace {

// 0 for a unit that is unknown.
double bytes_in(std::string unit) {
  std::ranges::transform(unit, unit.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  if (unit.empty() || unit == "b") return 1;
  const size_t prefix = std::string_view("kmgt").find(unit.front());
  if (prefix == std::string_view::npos) return 0;
  const std::string suffix = unit.substr(1);
  if (suffix.empty() || suffix == "ib") return std::pow(1024, prefix + 1);
  return suffix == "b" ? std::pow(1000, prefix + 1) : 0;
}

}  // namespace

uint64_t parse_size(std::string_view text) {
  double amount = 0;
  const char* unit =
      std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed).ptr;
  if (unit != text.end() && *unit == ' ') ++unit;
  const double bytes = amount * bytes_in({unit, text.end()});
  require(bytes >= 1 && bytes < 0x1p63, "'{}' is not a size such as 8G or 512MiB", text);
  return static_cast<uint64_t>(bytes);
}

}  // namespace outboard
