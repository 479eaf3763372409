#pragma once

#include <llama.h>

#include <random>
#include <set>
#include <tuple>

#include "context.h"

namespace drive {

/// Runs batches that differ in length, in number of outputs and in depth: some hundreds of shapes,
/// in random order, so that a back end's caches both hit and overflow.
inline Figures soak(llama_model* model, const Options& options) {
  constexpr int kLongestBatch = 32;
  constexpr int kMostOutputs = 8;
  constexpr int kCells = 768;
  constexpr int kCellsPerView = 256;  // llama.cpp widens its view of the KV cache in these steps.
  constexpr int kStages = 4;
  llama_context_params params = llama_context_default_params();
  params.n_ctx = kCells;
  params.n_batch = params.n_ubatch = kLongestBatch;
  Context context(model, params, options);

  std::mt19937 random(1);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  std::set<std::tuple<int, int, int>> shapes;
  const int graphs_per_stage = (options.number("soak", 0, 1) + kStages - 1) / kStages;
  const double begin_s = now_s();
  int depth = 0;
  for (int stage = 0; stage < kStages; ++stage) {
    for (int graph = 0; graph < graphs_per_stage; ++graph) {
      const int tokens = up_to(kLongestBatch);
      const int outputs = up_to(std::min(tokens, kMostOutputs));
      if (depth + tokens > kCells) {
        llama_memory_clear(llama_get_memory(context.get()), false);
        depth = 0;
      }
      for (int i = 0; i < tokens; ++i) {
        context.add(up_to(context.vocabulary_size()) - 1, 0, depth++, i >= tokens - outputs);
      }
      context.run();
      context.logits(-1);
      shapes.emplace(tokens, outputs, (depth - 1) / kCellsPerView);
    }
    pause(options);
  }
  return {{"graphs", kStages * graphs_per_stage},
          {"shapes", shapes.size()},
          {"soak_s", now_s() - begin_s}};
}

}  // namespace drive
