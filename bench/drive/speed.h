#pragma once

#include <algorithm>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include "context.h"

namespace drive {

/// Times prompts and generation. The tokens fed are fixed, so two back ends' logits compare.
class SpeedJob {
 public:
  SpeedJob(llama_model* model, const Options& options)
      : options_(options),
        prompt_(options.number("prompt", 512)),
        steps_(options.number("generate", 128)),
        depth_(options.number("depth", 0)),
        streams_(options.number("streams", 1, 1)),
        repeats_(options.number("repeats", 3)),
        context_(model, parameters(), options),
        lengths_(streams_) {}

  /// `started_s` is when work towards the first token began.
  Figures run(double started_s) {
    feed(1, 1);
    Figures figures{{"first_token_s", now_s() - started_s}};
    refill();
    figures["prompt_tok_s"] = prompt_ > 0 ? median_rate(&SpeedJob::time_prompt) : 0;
    figures["generate_tok_s"] = steps_ > 0 ? median_rate(&SpeedJob::time_steps) : 0;
    return figures;
  }

 private:
  llama_context_params parameters() const {
    llama_context_params params = llama_context_default_params();
    params.n_ctx = streams_ * (depth_ + std::max({prompt_, steps_, 1}));
    params.n_batch = streams_ * std::max({prompt_, depth_, 1});
    params.n_seq_max = streams_;
    return params;
  }

  /// Appends `count` tokens to each of the first `streams`, and reads logits as a sampler must.
  std::span<const float> feed(int streams, int count) {
    for (int stream = 0; stream < streams; ++stream) {
      for (int i = 0; i < count; ++i) {
        const int position = lengths_[stream]++;
        const auto token =
            (position * 7919LL + stream * 104729LL + 13) % context_.vocabulary_size();
        context_.add(static_cast<llama_token>(token), stream, position, i + 1 == count);
      }
    }
    context_.run();
    return context_.logits(-1);
  }

  void refill() {
    llama_memory_clear(llama_get_memory(context_.get()), false);
    std::ranges::fill(lengths_, 0);
    if (depth_ > 0) feed(streams_, depth_);
  }

  /// Goes back to the starting depth. A recurrent model cannot drop only its last tokens.
  void rewind() {
    std::ranges::fill(lengths_, depth_);
    if (depth_ == 0 || !llama_memory_seq_rm(llama_get_memory(context_.get()), -1, depth_, -1)) {
      refill();
    }
  }

  double median_rate(double (SpeedJob::*pass)(int)) {
    std::vector<double> rates;
    for (int repeat = 0; repeat <= repeats_; ++repeat) {
      rewind();
      const double rate = (this->*pass)(repeat);
      if (repeat > 0 || repeats_ == 0) rates.push_back(rate);  // Repeat 0 warms up.
    }
    std::ranges::sort(rates);
    return (rates[(rates.size() - 1) / 2] + rates[rates.size() / 2]) / 2;
  }

  double time_prompt(int repeat) {
    const double begin_s = now_s();
    const std::span<const float> logits = feed(streams_, prompt_);
    const double rate = streams_ * prompt_ / (now_s() - begin_s);
    if (repeat == repeats_) FloatFile(options_.text("prompt-logits")).append(logits);
    return rate;
  }

  double time_steps(int repeat) {
    const bool last = repeat == repeats_;
    const bool vary = options_.number("vary", 0) != 0;
    FloatFile file(last ? options_.text("logits") : "");
    std::mt19937 random(repeat);
    int tokens = 0;
    if (last) pause(options_);
    const double begin_s = now_s();
    for (int step = 0; step < steps_; ++step) {
      const int active = vary ? 1 + static_cast<int>(random() % streams_) : streams_;
      file.append(feed(active, 1));
      tokens += active;
    }
    const double rate = tokens / (now_s() - begin_s);
    if (last) pause(options_);
    return rate;
  }

  const Options& options_;
  int prompt_;
  int steps_;
  int depth_;
  int streams_;
  int repeats_;
  Context context_;
  std::vector<int> lengths_;
};

}  // namespace drive
