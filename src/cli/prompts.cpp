#include "cli/prompts.h"

#include <algorithm>
#include <array>

#include "base/file.h"
#include "cli/numbers.h"
#include "formats/mapped_file.h"

namespace outboard::cli {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

std::vector<std::string_view> pieces_of(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    const std::string_view piece = text.substr(start, end - start);
    if (piece.find_first_not_of(kBlanks) != std::string_view::npos) pieces.push_back(piece);
    start = end + 1;
  }
  return pieces;
}

}  // namespace

std::vector<int32_t> parse_token_ids(std::string_view text) {
  std::vector<int32_t> ids;
  for (const std::string_view piece : pieces_of(text, ", \t\r\n")) {
    ids.push_back(
        static_cast<int32_t>(parse_number(formats::printable(piece), "a token id", 0, INT32_MAX)));
  }
  return ids;
}

std::string unescaped(std::string_view text) {
  constexpr std::string_view kLetters = "nt\\";
  constexpr std::string_view kMeanings = "\n\t\\";
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool escapes = text[at] == '\\' && at + 1 < text.size() &&
                         kLetters.find(text[at + 1]) != std::string_view::npos;
    plain += escapes ? kMeanings[kLetters.find(text[++at])] : text[at];
  }
  return plain;
}

std::string read_text(const std::string& path) {
  constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
  const File file(path, O_RDONLY);
  std::string text;
  std::array<char, 1 << 16> piece{};
  bool after_return = false;
  while (const size_t count = file.read(std::as_writable_bytes(std::span(piece)))) {
    for (const char byte : std::string_view(piece.data(), count)) {
      require(byte != '\0', "{} is not plain text: save it as UTF-8", path);
      if (byte != '\n' || !after_return) text += byte == '\r' ? '\n' : byte;
      after_return = byte == '\r';
    }
  }
  return text.starts_with(kUtf8Mark) ? text.substr(kUtf8Mark.size()) : text;
}

std::vector<std::string> lines_of(std::string_view text) {
  const std::vector<std::string_view> lines = pieces_of(text, "\r\n");
  return {lines.begin(), lines.end()};
}

}  // namespace outboard::cli
