// Prompts as people type or save them. These throw invalid_argument.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace outboard::cli {

/// "1,2,3", with blanks or without.
std::vector<int32_t> parse_token_ids(std::string_view text);
/// Replaces \n, \t and \\. Any other backslash stays.
std::string unescaped(std::string_view text);

/// A text file or a pipe, without a byte-order mark and with plain line ends.
std::string read_text(const std::string& path);
/// The lines that are not blank.
std::vector<std::string> lines_of(std::string_view text);

}  // namespace outboard::cli
