#pragma once

#include <cstdint>
#include <string_view>

namespace outboard {

/// "8G", "1.5GiB" and "512m" count in powers of 1024, "8GB" in powers of 1000, and "4096" in bytes.
/// Throws invalid_argument for anything else, or for less than a byte.
uint64_t parse_size(std::string_view text);

}  // namespace outboard
