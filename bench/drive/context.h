#pragma once

#include <llama.h>

#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "options.h"

// The newest llama.cpp deprecates llama_batch, and older ones have nothing else.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace drive {

/// What a job measured, by name.
using Figures = std::map<std::string, double>;

inline double now_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Lets the caller read counters while nothing is under way.
inline void pause(const Options& options) {
  if (options.number("pause", 0) == 0) return;
  std::cout << "{\"paused\": true}\n" << std::flush;
  std::string line;
  std::getline(std::cin, line);
}

inline ggml_type type_named(const std::string& name) {
  for (int number = 0; number < GGML_TYPE_COUNT; ++number) {
    const auto type = static_cast<ggml_type>(number);
    if (const char* known = ggml_type_name(type); known != nullptr && name == known) return type;
  }
  throw std::invalid_argument("ggml has no type " + name);
}

/// Raw floats, row after row. With an empty path the rows go nowhere.
class FloatFile {
 public:
  explicit FloatFile(const std::string& path) : path_(path) {
    if (!path.empty()) file_.open(path, std::ios::binary);
  }

  void append(std::span<const float> row) {
    if (path_.empty()) return;
    file_.write(reinterpret_cast<const char*>(row.data()), row.size_bytes()).flush();
    if (!file_) throw std::runtime_error("cannot write " + path_);
  }

 private:
  std::string path_;
  std::ofstream file_;
};

/// A llama.cpp context, and the batch that is being put together for it.
class Context {
 public:
  Context(llama_model* model, llama_context_params params, const Options& options)
      : vocabulary_size_(llama_vocab_n_tokens(llama_model_get_vocab(model))) {
    params.n_threads = params.n_threads_batch = options.number("threads", 4, 1);
    if (options.has("flash-attn")) {
      params.flash_attn_type = options.number("flash-attn", 0) != 0
                                   ? LLAMA_FLASH_ATTN_TYPE_ENABLED
                                   : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    }
    if (options.has("cache-type")) {
      params.type_k = params.type_v = type_named(options.text("cache-type"));
    }
    context_.reset(llama_init_from_model(model, params));
    if (!context_) throw std::runtime_error("cannot create a context");
    batch_ = llama_batch_init(params.n_batch, 0, 1);
  }
  ~Context() { llama_batch_free(batch_); }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  llama_context* get() const { return context_.get(); }
  int vocabulary_size() const { return vocabulary_size_; }

  void add(llama_token token, int stream, int position, bool wants_output) {
    const int at = batch_.n_tokens++;
    batch_.token[at] = token;
    batch_.pos[at] = position;
    batch_.n_seq_id[at] = 1;
    batch_.seq_id[at][0] = stream;
    batch_.logits[at] = static_cast<int8_t>(wants_output);
  }

  void run() {
    if (llama_decode(get(), batch_) != 0) throw std::runtime_error("llama_decode failed");
    batch_.n_tokens = 0;
  }

  /// Waits for the logits of the last batch's token number `index`; -1 is its last.
  std::span<const float> logits(int index) const {
    const float* row = llama_get_logits_ith(get(), index);
    if (row == nullptr || !std::isfinite(row[0])) {
      throw std::runtime_error("the logits are not finite");
    }
    return {row, static_cast<size_t>(vocabulary_size_)};
  }

 private:
  int vocabulary_size_;
  std::unique_ptr<llama_context, decltype(&llama_free)> context_{nullptr, llama_free};
  llama_batch batch_{};
};

}  // namespace drive
