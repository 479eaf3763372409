#include <outboard/models.h>

#include <atomic>
#include <cmath>
#include <mutex>
#include <thread>

#include "api/barrier.h"
#include "api/handles.h"
#include "api/open_device.h"
#include "models/rwkv/generate.h"
#include "models/rwkv/reply_text.h"

namespace outboard::api {
namespace {

rwkv::Sampling sampling_of(const outboard_generation& asked, int64_t vocabulary) {
  constexpr float kMost = 100;
  const auto within = [](float value, float least, float most, const char* name) {
    require(value >= least && value <= most, "{} is from {} to {}, not {}", name, least, most,
            value);
    return value;
  };
  require(asked.top_k >= 0, "top_k cannot be {}", asked.top_k);
  return {.temperature = within(asked.temperature, 0, kMost, "temperature"),
          .top_k = asked.top_k,
          .top_p = asked.top_p == 0 ? 1 : within(asked.top_p, 0, 1, "top_p"),
          .presence_penalty = within(asked.presence_penalty, -kMost, kMost, "presence_penalty"),
          .frequency_penalty = within(asked.frequency_penalty, -kMost, kMost, "frequency_penalty"),
          .vocabulary = vocabulary};
}

std::vector<std::string> stops_of(const outboard_generation& asked) {
  std::vector<std::string> stops;
  for (const char* stop : span_of(asked.stops, asked.stop_count, "stops")) {
    require(!text_or(stop, "").empty(), "a stop needs some text");
    stops.emplace_back(stop);
  }
  return stops;
}

class Generator {
 public:
  static constexpr HandleKind kKind{"a generator"};

  Generator(rwkv::Tokenizer tokenizer, std::unique_ptr<Workspace> workspace,
            rwkv::Checkpoint checkpoint, Type weights)
      : tokenizer_(std::move(tokenizer)),
        workspace_(std::move(workspace)),
        model_(*workspace_, std::move(checkpoint), weights),
        sequence_(model_, {}) {}

  void generate(const outboard_generation& asked, outboard_text_sink sink, void* context) {
    require(writer_ != std::this_thread::get_id(),
            "a model cannot generate from within its own reply");
    const std::lock_guard lock(mutex_);
    writer_ = std::this_thread::get_id();
    try {
      write(asked,
            [&](const std::string& text) { return sink(context, text.c_str(), text.size()) != 0; });
    } catch (...) {
      writer_ = std::thread::id();
      throw;
    }
    writer_ = std::thread::id();
  }

 private:
  void write(const outboard_generation& asked, const std::function<bool(std::string)>& give) {
    require(asked.tokens >= 0 && asked.tokens <= INT32_MAX, "cannot write {} tokens", asked.tokens);
    const rwkv::Sampling sampling = sampling_of(asked, tokenizer_.size());
    const std::span prompt = span_of(asked.prompt, asked.prompt_bytes, "prompt");
    rwkv::ReplyText reply(stops_of(asked));
    bool is_wanted = true;
    const rwkv::Request request{tokenizer_.encode({prompt.data(), prompt.size()}), asked.tokens,
                                asked.seed, [&](int32_t id) {
                                  is_wanted = give(reply.append(tokenizer_.bytes(id)));
                                  return is_wanted && !reply.stopped() && id != rwkv::kEndOfText;
                                }};
    require(asked.resume != 0 || !prompt.empty(), "there is nothing to continue: give a prompt");
    if (asked.resume == 0) sequence_.reset();
    rwkv::generate(sequence_, sampling, request);
    if (const std::string rest = reply.finish(); is_wanted && !rest.empty()) give(rest);
  }

  std::mutex mutex_;
  std::atomic<std::thread::id> writer_;
  rwkv::Tokenizer tokenizer_;
  std::unique_ptr<Workspace> workspace_;
  rwkv::Model model_;
  rwkv::Sequences sequence_;
};

}  // namespace

OUTBOARD_API outboard_status outboard_generator_open(const char* device, const char* model,
                                                     const outboard_generator_options* options,
                                                     outboard_generator* generator) {
  return guarded([&] {
    outboard_generator& result = non_null(generator, "generator");
    const outboard_generator_options given = read_options(options);
    const std::optional<Type> weights = find_type(text_or(given.weights, "q8_0"));
    require(weights.has_value(), "weights are q8_0, f16 or f32, not '{}'",
            text_or(given.weights, ""));
    const formats::TensorFile file = rwkv::open_model(&non_null(model, "model"));
    rwkv::Checkpoint checkpoint = rwkv::read_checkpoint(file);
    std::optional<rwkv::Tokenizer> tokenizer = given.vocabulary != nullptr
                                                   ? rwkv::Tokenizer::load(given.vocabulary)
                                                   : rwkv::find_tokenizer(file);
    require(tokenizer.has_value(), "the model comes without a vocabulary: give {}",
            rwkv::kVocabularyFile);
    result.id = add_handle(std::make_shared<Generator>(
        std::move(*tokenizer), open_device(device_name(device)), std::move(checkpoint), *weights));
  });
}

OUTBOARD_API outboard_status outboard_generator_close(outboard_generator generator) {
  return guarded([&] { take_handle<Generator>(generator.id); });
}

OUTBOARD_API outboard_status outboard_generate(outboard_generator generator,
                                               const outboard_generation* generation,
                                               outboard_text_sink sink, void* context) {
  return guarded([&] {
    require(sink != nullptr, "`sink` is null");
    find_handle<Generator>(generator.id)
        ->generate(read_struct(generation, "generation"), sink, context);
  });
}

}  // namespace outboard::api
