#include "models/rwkv/tokenizer.h"

#include <algorithm>

#include "base/error.h"

namespace outboard::rwkv {

Tokenizer::Tokenizer(std::vector<std::string> tokens) : tokens_(std::move(tokens)) {
  while (!tokens_.empty() && tokens_.back().empty()) tokens_.pop_back();
  require(!tokens_.empty(), "the vocabulary has no tokens");
  for (int32_t id = 0; id < size(); ++id) {
    if (!tokens_[id].empty()) sorted_.push_back(id);
  }
  const auto bytes_of = [&](int32_t id) { return bytes(id); };
  std::ranges::sort(sorted_, {}, bytes_of);
  const auto twin = std::ranges::adjacent_find(sorted_, {}, bytes_of);
  if (twin != sorted_.end()) {
    fail(ErrorCode::invalid_argument, "tokens {} and {} are the same", std::min(twin[0], twin[1]),
         std::max(twin[0], twin[1]));
  }
}

std::string_view Tokenizer::bytes(int32_t id) const {
  return id >= 0 && id < size() ? tokens_[id] : std::string_view();
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  std::vector<int32_t> ids;
  while (!text.empty()) {
    // The tokens that begin with the same bytes are neighbours, and the shortest comes first.
    std::span<const int32_t> matching = sorted_;
    int32_t longest = kEndOfText;
    for (size_t i = 0; i < text.size() && !matching.empty(); ++i) {
      const auto byte_of = [&](int32_t id) { return static_cast<uint8_t>(tokens_[id][i]); };
      matching = std::ranges::equal_range(matching, static_cast<uint8_t>(text[i]), {}, byte_of);
      if (!matching.empty() && tokens_[matching[0]].size() == i + 1) {
        longest = matching[0];
        matching = matching.subspan(1);
      }
    }
    require(longest != kEndOfText, "the vocabulary has no token for the byte {:#04x}",
            static_cast<uint8_t>(text[0]));
    ids.push_back(longest);
    text.remove_prefix(tokens_[longest].size());
  }
  return ids;
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  std::string text;
  for (const int32_t id : ids) text += bytes(id);
  return text;
}

}  // namespace outboard::rwkv
