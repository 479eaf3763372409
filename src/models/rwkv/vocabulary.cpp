// The two forms that the vocabulary comes in. Both spell tokens as Python does.
#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "formats/file_kind.h"
#include "formats/mapped_file.h"
#include "models/rwkv/tokenizer.h"

namespace outboard::rwkv {
namespace {

std::optional<uint32_t> whole_number(std::string_view digits, int base) {
  uint32_t value = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  return error == std::errc{} && end == digits.data() + digits.size() ? std::optional(value)
                                                                      : std::nullopt;
}

std::string as_utf8(uint32_t code) {
  require(code <= 0x10ffff && (code < 0xd800 || code > 0xdfff), "U+{:04X} is no character", code);
  if (code < 0x80) return {static_cast<char>(code)};
  const int following = code < 0x800 ? 1 : (code < 0x10000 ? 2 : 3);
  std::string bytes(1, static_cast<char>((0xff80 >> following) | (code >> (6 * following))));
  for (int i = following - 1; i >= 0; --i) bytes += static_cast<char>(0x80 | (code >> 6 * i & 63));
  return bytes;
}

// Consumes what follows a backslash. In text, \xHH is a code point; among bytes, it is a byte.
std::string take_escape(std::string_view& rest, bool is_text) {
  constexpr std::string_view kLetters = "\\'\"tnr";
  constexpr std::string_view kMeanings = "\\'\"\t\n\r";
  require(!rest.empty(), "the token ends in a backslash");
  const char letter = rest[0];
  rest.remove_prefix(1);
  if (const size_t found = kLetters.find(letter); found != rest.npos) return {kMeanings[found]};

  require(letter == 'x' || (is_text && (letter == 'u' || letter == 'U')),
          "the escape \\{} is unknown", letter);
  const size_t digits = letter == 'x' ? 2 : (letter == 'u' ? 4 : 8);
  const std::optional<uint32_t> code = whole_number(rest.substr(0, digits), 16);
  require(code && rest.size() >= digits, "the escape \\{} needs {} hex digits", letter, digits);
  rest.remove_prefix(digits);
  return is_text ? as_utf8(*code) : std::string(1, static_cast<char>(*code));
}

std::string unescape(std::string_view rest, bool is_text) {
  std::string bytes;
  for (size_t slash = rest.find('\\'); slash != rest.npos; slash = rest.find('\\')) {
    bytes += rest.substr(0, slash);
    rest.remove_prefix(slash + 1);
    bytes += take_escape(rest, is_text);
  }
  return bytes += rest;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

// The id, a literal that may hold spaces, and the length in bytes.
std::string parse_token_line(std::string_view line, size_t expected_id) {
  constexpr const char* kForm = "expected an id, a quoted token and its length";
  const size_t first = line.find_first_of(" \t");
  const size_t last = line.find_last_of(" \t");
  require(first != last, kForm);
  const std::optional<uint32_t> id = whole_number(line.substr(0, first), 10);
  const std::optional<uint32_t> length = whole_number(line.substr(last + 1), 10);
  std::string_view literal = trimmed(line.substr(first, last - first));
  const bool is_text = !literal.starts_with('b');
  if (!is_text) literal.remove_prefix(1);
  require(id && length && literal.size() > 2 && literal.front() == literal.back() &&
              (literal.front() == '\'' || literal.front() == '"'),
          kForm);
  require(*id == expected_id, "the id is {} where {} is due", *id, expected_id);
  std::string token = unescape(literal.substr(1, literal.size() - 2), is_text);
  require(token.size() == *length, "the token has {} bytes, not {}: was the file re-encoded?",
          token.size(), *length);
  return token;
}

}  // namespace

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  const formats::SharedBytes bytes = formats::map_file(path);
  std::optional<Tokenizer> loaded;
  formats::reading(path.string(), [&] { loaded = parse(bytes.text()); });
  return std::move(*loaded);
}

Tokenizer Tokenizer::parse(std::string_view text) {
  formats::refuse_placeholder(text);
  require(text.substr(0, 4).find('\0') == text.npos, "this is not UTF-8 text: save it as that");
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<std::string> tokens(1);
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
    if (trimmed(line).empty()) continue;
    formats::reading(fmt::format("line {}", number),
                     [&] { tokens.push_back(parse_token_line(trimmed(line), tokens.size())); });
  }
  return Tokenizer(std::move(tokens));
}

Tokenizer Tokenizer::from_gguf(std::span<const std::string> tokens) {
  std::vector<std::string> unescaped(tokens.size());
  for (size_t id = 1; id < tokens.size(); ++id) {
    if (tokens[id] == fmt::format("[PAD{}]", id)) continue;
    formats::reading(fmt::format("token {}", id),
                     [&] { unescaped[id] = unescape(tokens[id], false); });
  }
  return Tokenizer(std::move(unescaped));
}

}  // namespace outboard::rwkv
