#pragma once

#include <algorithm>
#include <charconv>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace drive {

/// Words of the form `--name value`, and one bare word: the model.
class Options {
 public:
  /// Later words replace earlier ones.
  void add(const std::vector<std::string>& words) {
    for (size_t i = 0; i < words.size(); ++i) {
      if (!words[i].starts_with("--")) {
        values_["model"] = words[i];
        continue;
      }
      const std::string name = words[i].substr(2);
      if (std::ranges::find(kNames, name) == std::end(kNames)) {
        throw std::invalid_argument("unknown option --" + name);
      }
      if (++i == words.size()) throw std::invalid_argument("--" + name + " needs a value");
      values_[name] = words[i];
    }
  }

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string text(const std::string& name) const { return has(name) ? values_.at(name) : ""; }

  int number(const std::string& name, int fallback, int minimum = 0) const {
    if (!has(name)) return fallback;
    const std::string& word = values_.at(name);
    const char* end = word.data() + word.size();
    int value = 0;
    const auto [stop, error] = std::from_chars(word.data(), end, value);
    if (error != std::errc() || stop != end || value < minimum) {
      throw std::invalid_argument("--" + name + " takes a whole number from " +
                                  std::to_string(minimum) + " up");
    }
    return value;
  }

 private:
  static constexpr std::string_view kNames[] = {
      "backends",   "batch",         "cache-type", "depth",   "device",    "embed",
      "embeddings", "flash-attn",    "generate",   "jobs",    "logits",    "pause",
      "prompt",     "prompt-logits", "repeats",    "rpc",     "rpc-cache", "score",
      "serve-rpc",  "soak",          "streams",    "threads", "tokens",    "vary"};

  std::map<std::string, std::string> values_;
};

}  // namespace drive
