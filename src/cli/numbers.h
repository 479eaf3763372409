// Options that are numbers. These throw invalid_argument, and call the option `what`.
#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace outboard::cli {

uint64_t parse_number(std::string_view text, std::string_view what, uint64_t least, uint64_t most);
float parse_real(std::string_view text, std::string_view what, float least, float most);
/// "90" and "0.5" are seconds. "10m", "24h" and "7d" have their units.
std::chrono::milliseconds parse_duration(std::string_view text, std::string_view what);

}  // namespace outboard::cli
