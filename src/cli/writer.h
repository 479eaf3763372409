// What `generate` does once its model is loaded: continue one prompt or many, or chat.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/rwkv/generate.h"

namespace outboard::cli {

struct WriterOptions {
  rwkv::Sampling sampling;
  uint64_t seed = 0;
  int64_t tokens = 0;
  std::vector<std::string> stops;
  std::string state_path;  ///< Where the state is saved after each reply, if anywhere.
};

/// Results go to stdout as they come, and rates to the log.
class Writer {
 public:
  /// Without a tokenizer, prompts and replies are lists of ids, and no token ends a reply.
  Writer(rwkv::Sequences& sequence, const std::optional<rwkv::Tokenizer>& tokenizer,
         WriterOptions options);

  std::vector<int32_t> encode(std::string_view prompt) const;

  void write_one(std::vector<int32_t> prompt, const rwkv::Sequences::LogitSink& logits);
  /// Prints a line of JSON for each prompt, in their order. Prompt i draws with the seed plus i.
  void write_many(const std::vector<std::string>& prompts, int64_t width);
  /// Answers each line of stdin. Needs a tokenizer.
  void chat(const std::vector<int32_t>& preamble);

 private:
  void answer(const std::string& message);
  void save() const;

  rwkv::Sequences& sequence_;
  const std::optional<rwkv::Tokenizer>& tokenizer_;
  WriterOptions options_;
};

}  // namespace outboard::cli
