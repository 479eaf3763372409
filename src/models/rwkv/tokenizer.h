// The World tokenizer: at each position, the longest token that matches the bytes there.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace outboard::rwkv {

/// Has no bytes, never comes out of `encode`, and ends generation.
inline constexpr int32_t kEndOfText = 0;
inline constexpr const char* kVocabularyFile = "rwkv_vocab_v20230424.txt";

class Tokenizer {
 public:
  /// From a vocabulary file, or from its text.
  static Tokenizer load(const std::filesystem::path& path);
  static Tokenizer parse(std::string_view text);
  /// From the escaped strings of a GGUF file.
  static Tokenizer from_gguf(std::span<const std::string> tokens);

  /// One more than the highest id in use. A model may have more logits than that.
  int32_t size() const { return static_cast<int32_t>(tokens_.size()); }
  /// Empty for an id that is not in use.
  std::string_view bytes(int32_t id) const;

  std::vector<int32_t> encode(std::string_view text) const;
  std::string decode(std::span<const int32_t> ids) const;

 private:
  explicit Tokenizer(std::vector<std::string> tokens);

  std::vector<std::string> tokens_;  // By id.
  std::vector<int32_t> sorted_;      // The ids in use, in the order of their bytes.
};

/// Turns the bytes of one token after another into valid UTF-8.
class Utf8Stream {
 public:
  /// The characters that are now complete. Bytes that can never be valid become U+FFFD.
  std::string append(std::string_view bytes);
  /// U+FFFD if a character is unfinished, and otherwise nothing.
  std::string finish();

 private:
  std::string unfinished_;
};

}  // namespace outboard::rwkv
