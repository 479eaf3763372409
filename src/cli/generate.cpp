#include <array>

#include "base/file.h"
#include "cli/model_arguments.h"
#include "cli/numbers.h"
#include "cli/prompts.h"
#include "cli/sampling_arguments.h"
#include "cli/writer.h"
#include "client/open_workspace.h"
#include "formats/file_kind.h"
#include "formats/mapped_file.h"
#include "models/rwkv/state_file.h"

namespace outboard::cli {
namespace {

class Generate final : public Command {
 public:
  Usage usage() override {
    return model_.added_to(sampling_.added_to(
        {"generate",
         "Write text with an RWKV-7 or RWKV-X model",
         "outboard generate --model fla-hub/rwkv7-191M-world --prompt \"The capital of France is\"",
         {{"vocab", "FILE", "The vocabulary (default: the model's); none works with token ids",
           &vocabulary_},
          {"prompt", "TEXT", "What to continue; in a chat, what comes before it", &prompt_},
          {"prompt-file", "FILE", "The same, from a file", &prompt_file_},
          {"token-ids", "1,2,3", "The same, as ids; without --vocab the reply is ids too",
           &token_ids_},
          {"prompts", "FILE", "Continue each line, and print a line of JSON for it", &prompts_},
          {"batch", "COUNT", "How many of those run together", &batch_},
          {"chat", "", "Answer each line of the input; /reset starts again", &chat_},
          {"tokens", "N", "The most tokens of a reply", &tokens_},
          {"stop", "TEXT", "Ends a reply, and may be repeated; \\n is a line break", &stops_},
          {"load-state", "FILE", "Start from a saved state", &load_state_},
          {"save-state", "FILE", "Save the state after each reply", &save_state_},
          {"dump-logits", "FILE", "Write raw float32 logits after each token of the prompt",
           &dump_logits_}}}));
  }

  int run() override {
    constexpr uint64_t kWidestBatch = 1024;
    const ModelChoice choice = model_.apply();
    check_combination();
    const std::vector<int32_t> ids = parse_token_ids(token_ids_);
    const auto width = static_cast<int64_t>(parse_number(batch_, "--batch", 1, kWidestBatch));
    WriterOptions options{.sampling = sampling_.sampling(), .state_path = save_state_};
    options.tokens = static_cast<int64_t>(parse_number(tokens_, "--tokens", 0, INT32_MAX));
    for (const std::string& stop : stops_) {
      require(!stop.empty(), "--stop needs some text");
      options.stops.push_back(unescaped(stop));
    }
    options.seed = sampling_.seed();
    return run_checked([&] { return write(choice, options, ids, width); });
  }

 private:
  void check_combination() const {
    const auto given = [](const std::string& option) { return option.empty() ? 0 : 1; };
    const int sources = given(prompt_) + given(prompt_file_) + given(token_ids_) + given(prompts_);
    require(sources <= 1, "give just one of --prompt, --prompt-file, --token-ids and --prompts");
    require(sources == 1 || chat_ || !load_state_.empty(),
            "there is nothing to continue: give --prompt, --prompts, --chat or --load-state");
    require(prompts_.empty() || (!chat_ && save_state_.empty() && dump_logits_.empty()),
            "--prompts does not go with --chat, --save-state or --dump-logits");
    require(!chat_ || dump_logits_.empty(), "--chat does not go with --dump-logits");
  }

  std::optional<rwkv::Tokenizer> choose_tokenizer(const formats::TensorFile& file) const {
    const bool wants_ids = vocabulary_ == "none" || (vocabulary_.empty() && !token_ids_.empty());
    std::optional<rwkv::Tokenizer> tokenizer;
    if (!wants_ids) {
      tokenizer =
          vocabulary_.empty() ? rwkv::find_tokenizer(file) : rwkv::Tokenizer::load(vocabulary_);
      require(tokenizer.has_value(),
              "the model comes without a vocabulary: give --vocab {}, or --vocab none for ids",
              rwkv::kVocabularyFile);
    }
    require(tokenizer || (!chat_ && stops_.empty()), "--chat and --stop need a vocabulary");
    return tokenizer;
  }

  // What can fail quickly comes before the upload.
  int write(const ModelChoice& choice, const WriterOptions& options, std::vector<int32_t> ids,
            int64_t width) const {
    const std::string prompt = prompt_file_.empty() ? prompt_ : read_text(prompt_file_);
    std::vector<std::string> prompts;
    if (!prompts_.empty()) {
      for (const std::string& line : lines_of(read_text(prompts_)))
        prompts.push_back(unescaped(line));
      require(!prompts.empty(), "{} holds no prompt", prompts_);
    }
    if (!save_state_.empty()) rwkv::check_state_path(save_state_);
    const formats::TensorFile file = rwkv::open_model(choice.name);
    rwkv::Checkpoint checkpoint = rwkv::read_checkpoint(file);
    const std::optional<rwkv::Tokenizer> tokenizer = choose_tokenizer(file);
    check_dump_path(checkpoint.sizes.vocabulary);

    const std::unique_ptr<Workspace> workspace = open_workspace(choice.device);
    const rwkv::Model model(*workspace, std::move(checkpoint), choice.weights);
    rwkv::Sequences sequence(model, choice.attention);
    // The first graph repacks the weights, which belongs to loading and not to the prompt's rate.
    sequence.feed(std::array{rwkv::kEndOfText});
    sequence.reset();
    if (!load_state_.empty()) rwkv::load_state(sequence, load_state_);
    Writer writer(sequence, tokenizer, options);
    if (ids.empty()) ids = writer.encode(prompt);
    if (chat_) {
      writer.chat(ids);
    } else if (!prompts.empty()) {
      writer.write_many(prompts, width);
    } else {
      writer.write_one(std::move(ids), logit_sink());
    }
    return 0;
  }

  // It replaces only what could be an earlier dump.
  void check_dump_path(int64_t vocabulary) const {
    namespace fs = std::filesystem;
    if (dump_logits_.empty() || (fs::exists(dump_logits_) && !fs::is_regular_file(dump_logits_)))
      return;
    for (const std::string& other : {vocabulary_, prompt_file_, load_state_, save_state_}) {
      require(other.empty() || fs::weakly_canonical(fs::absolute(other)) !=
                                   fs::weakly_canonical(fs::absolute(dump_logits_)),
              "--dump-logits would overwrite {}", other);
    }
    if (!fs::exists(dump_logits_)) return;
    const formats::SharedBytes old = formats::map_file(dump_logits_);
    require(old.size() % (vocabulary * sizeof(float)) == 0 &&
                formats::kind_by_content(old.text()) == formats::FileKind::unknown &&
                !rwkv::is_state(old.text()),
            "--dump-logits would overwrite {}, which does not hold this model's logits",
            dump_logits_);
  }

  rwkv::Sequences::LogitSink logit_sink() const {
    if (dump_logits_.empty()) return {};
    const auto file = std::make_shared<File>(dump_logits_, O_WRONLY | O_CREAT | O_TRUNC);
    return [file](std::span<const float> logits) { file->write(std::as_bytes(logits)); };
  }

  ModelArguments model_;
  SamplingArguments sampling_;
  std::string vocabulary_;
  std::string prompt_;
  std::string prompt_file_;
  std::string token_ids_;
  std::string prompts_;
  std::string batch_ = "32";
  bool chat_ = false;
  std::string tokens_ = "256";
  std::vector<std::string> stops_;
  std::string load_state_;
  std::string save_state_;
  std::string dump_logits_;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<Generate>(); }

}  // namespace outboard::cli
