#pragma once

#include <string>
#include <vector>

namespace outboard::cli {

using Row = std::vector<std::string>;

/// Prints aligned columns. The cells may hold anything that a peer sent: only printable ASCII
/// reaches the terminal.
void print_rows(const std::vector<Row>& rows);

}  // namespace outboard::cli
