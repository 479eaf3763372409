#include <utility>

#include "models/rwkv/tokenizer.h"

namespace outboard::rwkv {
namespace {

constexpr std::string_view kReplacement = "\xef\xbf\xbd";

// Zero for a byte that begins no character.
size_t character_length(uint8_t first) {
  if (first < 0x80) return 1;
  if (first < 0xc2 || first > 0xf4) return 0;
  if (first < 0xe0) return 2;
  return first < 0xf0 ? 3 : 4;
}

bool continues(std::string_view begun, uint8_t next) {
  if (next < 0x80 || next > 0xbf) return false;
  if (begun.size() > 1) return true;
  // The second byte rules out overlong forms, surrogates and what lies past U+10FFFF.
  switch (static_cast<uint8_t>(begun[0])) {
    case 0xe0: return next >= 0xa0;
    case 0xed: return next < 0xa0;
    case 0xf0: return next >= 0x90;
    case 0xf4: return next < 0x90;
    default: return true;
  }
}

}  // namespace

std::string Utf8Stream::append(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    if (!unfinished_.empty() && !continues(unfinished_, byte)) text += finish();
    unfinished_ += byte;
    const size_t length = character_length(unfinished_[0]);
    if (length == 0) text += finish();
    if (length == unfinished_.size()) text += std::exchange(unfinished_, {});
  }
  return text;
}

std::string Utf8Stream::finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : kReplacement);
}

}  // namespace outboard::rwkv
