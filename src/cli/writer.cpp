#include "cli/writer.h"

#include <unistd.h>

#include <deque>
#include <iostream>

#include "base/log.h"
#include "base/progress_bar.h"
#include "cli/json.h"
#include "cli/prompts.h"
#include "models/rwkv/reply_text.h"
#include "models/rwkv/state_file.h"

namespace outboard::cli {
namespace {

constexpr std::string_view kTurnEnd = "\n\n";

void print_now(std::string_view text) {
  const bool written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size();
  require(written && std::fflush(stdout) == 0, "cannot write the output");
}

void log_rates(const rwkv::Tally& tally) {
  const auto rate = [](int64_t tokens, double seconds) {
    if (tokens == 0) return std::string("no tokens");
    return fmt::format("{} tokens, {:.1f} tok/s", tokens, static_cast<double>(tokens) / seconds);
  };
  log::info("prompt: {}; generation: {}", rate(tally.prompt_tokens, tally.prompt_seconds),
            rate(tally.generated_tokens, tally.generating_seconds));
}

// Collects the tokens of one request, and says when they end.
class Reply {
 public:
  Reply(const std::optional<rwkv::Tokenizer>& tokenizer, std::vector<std::string> stops)
      : tokenizer_(tokenizer), filter_(std::move(stops)) {}

  bool take(int32_t id) {
    tokens_.push_back(id);
    if (!tokenizer_) {
      text_ += fmt::format("{}{}", tokens_.size() > 1 ? "," : "", id);
      return true;
    }
    text_ += filter_.append(tokenizer_->bytes(id));
    return !filter_.stopped() && id != rwkv::kEndOfText;
  }
  void finish() { text_ += filter_.finish(); }

  const std::vector<int32_t>& tokens() const { return tokens_; }
  /// What has become certain since the last call.
  std::string new_text() { return std::exchange(text_, {}); }
  const char* ending() const {
    if (filter_.stopped()) return "stop";
    const bool ended = tokenizer_ && !tokens_.empty() && tokens_.back() == rwkv::kEndOfText;
    return ended ? "end" : "length";
  }

 private:
  const std::optional<rwkv::Tokenizer>& tokenizer_;
  rwkv::ReplyText filter_;
  std::vector<int32_t> tokens_;
  std::string text_;
};

}  // namespace

Writer::Writer(rwkv::Sequences& sequence, const std::optional<rwkv::Tokenizer>& tokenizer,
               WriterOptions options)
    : sequence_(sequence), tokenizer_(tokenizer), options_(std::move(options)) {
  if (tokenizer) options_.sampling.vocabulary = tokenizer->size();
}

std::vector<int32_t> Writer::encode(std::string_view prompt) const {
  return tokenizer_ ? tokenizer_->encode(prompt) : parse_token_ids(prompt);
}

void Writer::write_one(std::vector<int32_t> prompt, const rwkv::Sequences::LogitSink& logits) {
  Reply reply(tokenizer_, options_.stops);
  const rwkv::Request request{std::move(prompt), options_.tokens, options_.seed, [&](int32_t id) {
                                const bool goes_on = reply.take(id);
                                print_now(reply.new_text());
                                return goes_on;
                              }};
  const rwkv::Tally tally = rwkv::generate(sequence_, options_.sampling, request, logits);
  reply.finish();
  if (options_.tokens > 0) print_now(reply.new_text() + "\n");
  log_rates(tally);
  save();
}

void Writer::write_many(const std::vector<std::string>& prompts, int64_t width) {
  std::deque<Reply> replies;
  std::vector<bool> ended(prompts.size());
  size_t printed = 0;
  ProgressBar progress;
  const auto print_ready = [&] {
    for (; printed < prompts.size() && ended[printed]; ++printed) {
      Reply& reply = replies[printed];
      reply.finish();
      Json line{{"prompt", prompts[printed]}};
      if (tokenizer_) line["text"] = reply.new_text();
      line["tokens"] = reply.tokens();
      line["ending"] = reply.ending();
      print_now(line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
    }
    if (isatty(STDOUT_FILENO) != 0) return;
    progress.show("prompts", printed, prompts.size(),
                  fmt::format("{} of {}", printed, prompts.size()));
  };
  std::vector<rwkv::Request> requests;
  for (size_t index = 0; index < prompts.size(); ++index) {
    Reply& reply = replies.emplace_back(tokenizer_, options_.stops);
    requests.push_back({encode(prompts[index]), options_.tokens, options_.seed + index,
                        [&reply](int32_t id) { return reply.take(id); },
                        [&, index] {
                          ended[index] = true;
                          print_ready();
                        }});
  }
  log_rates(rwkv::generate_batch(sequence_, options_.sampling, requests, width));
}

void Writer::chat(const std::vector<int32_t>& preamble) {
  sequence_.feed(preamble);
  if (!preamble.empty()) save();
  rwkv::Sequences start(sequence_.model(), sequence_.cache().settings());
  start.assign(0, sequence_);
  options_.stops.emplace_back(kTurnEnd);
  const bool typed = isatty(STDIN_FILENO) != 0;
  if (typed) fmt::print(stderr, "/reset starts again, and /quit or Ctrl-D ends.\n");
  for (std::string line;;) {
    if (typed) fmt::print(stderr, "> ");
    if (!std::getline(std::cin, line)) return;
    line.erase(line.find_last_not_of(" \t\r") + 1);
    line.erase(0, line.find_first_not_of(" \t"));
    if (line == "/quit") return;
    if (line == "/reset") {
      sequence_.assign(0, start);
      save();
      log::info("the chat starts again");
    } else if (!line.empty()) {
      answer(line);
    }
  }
}

void Writer::answer(const std::string& message) {
  Reply reply(tokenizer_, options_.stops);
  bool begun = false;
  const auto print_new_text = [&] {
    std::string text = reply.new_text();
    if (!begun) text.erase(0, text.find_first_not_of(' '));
    begun |= !text.empty();
    print_now(text);
  };
  const rwkv::Request request{encode(fmt::format("User: {}{}Assistant:", message, kTurnEnd)),
                              options_.tokens, options_.seed, [&](int32_t id) {
                                const bool goes_on = reply.take(id);
                                print_new_text();
                                return goes_on;
                              }};
  const rwkv::Tally tally = rwkv::generate(sequence_, options_.sampling, request);
  reply.finish();
  print_new_text();
  print_now("\n");
  log_rates(tally);

  // However the reply ended, the next turn must follow a blank line.
  std::string_view missing = kTurnEnd;
  const std::string said = tokenizer_->decode(reply.tokens());
  if (said.ends_with('\n')) missing.remove_prefix(said.ends_with(kTurnEnd) ? 2 : 1);
  sequence_.feed(encode(missing));
  save();
}

void Writer::save() const {
  if (!options_.state_path.empty()) rwkv::save_state(sequence_, options_.state_path);
}

}  // namespace outboard::cli
