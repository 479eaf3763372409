// Texts on their way through a model, side by side in slots. Their state stays on the device, and
// calls queue work there without waiting for it, unless they say so.
#pragma once

#include <functional>
#include <tuple>

#include "models/rwkv/forward.h"
#include "models/rwkv/plans.h"
#include "models/rwkv/sampling.h"

namespace outboard::rwkv {

/// One slot on the host.
struct State {
  uint64_t position = 0;  ///< Tokens so far.
  int64_t entries = 0;    ///< In each table of the cache.
  Type cache_type = Type::f32;
  std::vector<float> record;
  std::vector<std::byte> cache;  ///< Keys and then values, for each block.
};

class Sequences {
 public:
  /// Steps whose tokens the device remembers.
  static constexpr int kLoggedSteps = 32;
  /// Takes whole rows of logits.
  using LogitSink = std::function<void(std::span<const float>)>;

  /// Every slot starts empty. `model` must outlive this.
  Sequences(const Model& model, const AttentionSettings& settings, int64_t slots = 1);

  const Model& model() const { return model_; }
  const AttentionCache& cache() const { return cache_; }
  int64_t slots() const { return records_.slots(); }
  uint64_t position(int64_t slot = 0) const { return positions_[slot]; }

  /// For a lone slot: takes in a prompt, and starts the penalties afresh. With a sink, it waits for
  /// the logits after each token.
  void feed(std::span<const int32_t> tokens, const LogitSink& sink = {});
  /// Picks a token for each slot, notes it in row `row` of the log, and takes it in.
  void step(const Sampling& sampling, std::span<const uint64_t> seeds, int row);
  /// The log's first rows, as [slots, rows] floats. NaN stands for logits that were not finite.
  Region log(int rows) const;
  /// Waits, and throws if the state or the next logits are not finite.
  std::vector<float> read_sound_record(int64_t slot = 0);
  /// Waits, to find the layer at fault.
  [[noreturn]] void fail_on_logits(int64_t slot, uint64_t position);

  void reset(int64_t slot = 0);
  /// Takes over the text of a lone slot of the same model.
  void assign(int64_t slot, const Sequences& from);
  /// Waits. Refuses a state whose logits are not finite.
  State save(int64_t slot = 0);
  void load(const State& state, int64_t slot = 0);

  /// A point to come back to. Caches only grow, so of them it takes just the length; it is void
  /// once one has shrunk.
  struct Mark {
    OwnedBuffer records;
    std::vector<uint64_t> positions;
    std::vector<int64_t> entries;
  };
  /// Uses the mark's memory again, if it has some.
  void set(Mark& mark);
  void return_to(const Mark& mark);

 private:
  void forward(int64_t tokens, BufferId all_logits = 0);
  Graph sampling_graph(const Sampling& sampling) const;
  void read_now(Region from, std::span<std::byte> bytes);
  std::vector<float> read_record(int64_t slot);

  // `exchange_` holds the next ids, the log's row, the draws and the log, in that order.
  uint64_t row_offset() const { return pass_tokens_ * sizeof(int32_t); }
  uint64_t draws_offset() const { return row_offset() + sizeof(int32_t); }
  uint64_t log_offset() const { return draws_offset() + slots() * sizeof(float); }

  const Model& model_;
  Workspace& workspace_;
  int64_t pass_tokens_;
  Records records_;
  AttentionCache cache_;
  std::vector<uint64_t> positions_;
  OwnedBuffer exchange_;
  OwnedBuffer all_logits_;
  // A cache that has moved has another buffer, so its old plans are never asked for again.
  Plans<std::tuple<BufferId, int64_t, BufferId, AttentionShape>> forward_plans_;
  Plans<std::tuple<BufferId, int64_t>> mean_plans_;
  Plans<Sampling> sampling_plans_;
};

}  // namespace outboard::rwkv
