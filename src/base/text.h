#pragma once

#include <cstdint>
#include <string>

namespace outboard {

/// A size for people: "512 B", "3.4 MiB", "78.2 GiB".
std::string format_bytes(uint64_t bytes);

}  // namespace outboard
