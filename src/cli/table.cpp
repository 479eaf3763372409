#include "cli/table.h"

#include <fmt/core.h>

#include <algorithm>

namespace outboard::cli {

void print_rows(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += row[column];
      line.append(widths[column] - row[column].size() + 2, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    std::ranges::replace_if(line, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    fmt::print("{}\n", line);
  }
}

}  // namespace outboard::cli
