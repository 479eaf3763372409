#pragma once

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "context.h"

namespace drive {

inline std::string read_file(const std::string& path) {
  const std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

inline std::vector<llama_token> tokenize(const llama_model* model, const std::string& text) {
  const llama_vocab* vocabulary = llama_model_get_vocab(model);
  if (llama_vocab_type(vocabulary) == LLAMA_VOCAB_TYPE_NONE) {
    throw std::runtime_error("this model has no tokenizer");
  }
  const auto fill = [&](std::span<llama_token> tokens) {
    return llama_tokenize(vocabulary, text.data(), text.size(), tokens.data(), tokens.size(),
                          /*add_special=*/true, /*parse_special=*/false);
  };
  std::vector<llama_token> tokens(-fill({}));
  fill(tokens);
  return tokens;
}

/// The negative log-likelihood of `token`.
inline double surprise(std::span<const float> logits, llama_token token) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  return std::log(sum) + largest - logits[token];
}

/// The perplexity of a text's first tokens. The batch size decides which kernels compute it.
inline Figures score_text(llama_model* model, const Options& options) {
  const std::vector<llama_token> tokens = tokenize(model, read_file(options.text("score")));
  const int count = std::min({options.number("tokens", 512, 1), static_cast<int>(tokens.size()) - 1,
                              llama_model_n_ctx_train(model)});
  if (count < 1) throw std::runtime_error("the text has fewer than two tokens");
  const int batch = std::min(options.number("batch", 512, 1), count);
  llama_context_params params = llama_context_default_params();
  params.n_ctx = count;
  params.n_batch = params.n_ubatch = batch;
  Context context(model, params, options);

  FloatFile file(options.text("logits"));
  double total = 0;
  for (int begin = 0; begin < count; begin += batch) {
    const int end = std::min(begin + batch, count);
    for (int at = begin; at < end; ++at) context.add(tokens[at], 0, at, true);
    context.run();
    for (int at = begin; at < end; ++at) {
      const std::span<const float> logits = context.logits(at - begin);
      total += surprise(logits, tokens[at + 1]);
      file.append(logits);
    }
  }
  return {{"rows", count}, {"perplexity", std::exp(total / count)}};
}

/// One pooled embedding for each line of a file, several lines to a batch.
inline Figures embed_lines(llama_model* model, const Options& options) {
  const int streams = options.number("streams", 1, 1);
  const int longest = std::min(512, llama_model_n_ctx_train(model));
  std::vector<std::vector<llama_token>> texts;
  std::istringstream lines(read_file(options.text("embed")));
  for (std::string line; std::getline(lines, line);) {
    if (line.empty()) continue;
    texts.push_back(tokenize(model, line));
    texts.back().resize(std::min<size_t>(texts.back().size(), longest));
  }
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = params.n_ubatch = streams * longest;
  params.n_seq_max = streams;
  params.kv_unified = true;
  params.embeddings = true;
  Context context(model, params, options);

  FloatFile file(options.text("embeddings"));
  const int count = static_cast<int>(texts.size());
  for (int begin = 0; begin < count; begin += streams) {
    const int active = std::min(streams, count - begin);
    llama_memory_clear(llama_get_memory(context.get()), false);
    for (int stream = 0; stream < active; ++stream) {
      int position = 0;
      for (const llama_token token : texts[begin + stream]) {
        context.add(token, stream, position++, true);
      }
    }
    context.run();
    for (int stream = 0; stream < active; ++stream) {
      const float* embedding = llama_get_embeddings_seq(context.get(), stream);
      if (embedding == nullptr) throw std::runtime_error("this model pools no embeddings");
      file.append({embedding, static_cast<size_t>(llama_model_n_embd(model))});
    }
  }
  return {{"rows", count}};
}

}  // namespace drive
