#pragma once

#include <string_view>

namespace outboard::cli {

/// Runs the table of kernel cases on the local devices in `list` (by default every GPU, or else the
/// CPU) and prints a report for a bug ticket. Returns whether every case passed.
bool check_devices(std::string_view list, bool json);

}  // namespace outboard::cli
