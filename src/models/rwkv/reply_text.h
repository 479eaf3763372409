#pragma once

#include <string>
#include <vector>

#include "models/rwkv/tokenizer.h"

namespace outboard::rwkv {

/// Turns tokens' bytes into valid UTF-8 that ends before the first stop string. Stops match on
/// bytes, however the tokens cut them.
class ReplyText {
 public:
  /// None of `stops` is empty.
  explicit ReplyText(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  /// The text that is now certain. What may be the start of a stop or a character is held back.
  std::string append(std::string_view bytes);
  /// What was held back.
  std::string finish();
  bool stopped() const { return stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  Utf8Stream characters_;
  bool stopped_ = false;
};

}  // namespace outboard::rwkv
