#include <utility>

#include "device/cpu/kernels/attention.h"
#include "device/cpu/kernels/work_layout.h"

namespace outboard::cpu {
namespace {

// Panels of one task share the decoding of keys and values.
constexpr int64_t kTaskQueries = 64;

class PromptAttention final : public Kernel {
 public:
  PromptAttention(const Machine& machine, const Call& call)
      : machine_(machine),
        in_(machine, call),
        width_(machine.simd->panel_width),
        head_queries_(in_.q.shape[1] * in_.group) {
    const int threads = machine.pool->threads();
    queries_ = layout_.add<float>(kTaskQueries * in_.q.columns(), threads);
    sums_ = layout_.add<float>(kTaskQueries * in_.v.columns(), threads);
    keys_ = layout_.add<float>(kTileCells * in_.k.columns(), threads);
    values_ = layout_.add<float>(kTileCells * in_.v.columns(), threads);
  }

  uint64_t work_bytes() const override { return layout_.bytes(); }

  bool run(std::byte* work) const override {
    const int64_t heads = in_.k.shape[2] * in_.q.shape[3];
    const int64_t parts = divide_up(head_queries_, kTaskQueries);
    machine_.pool->for_each(heads * parts, [&](int64_t index, int thread) {
      // The last tokens see most cells, so they go first.
      const int64_t first = (parts - 1 - index % parts) * kTaskQueries;
      Task task{.count = std::min(kTaskQueries, head_queries_ - first),
                .queries = queries_.in(work, thread),
                .sums = sums_.in(work, thread),
                .keys = keys_.in(work, thread),
                .values = values_.in(work, thread)};
      start(task, index / parts, first);
      for (int64_t cell = 0; cell < in_.cells; cell += kTileCells) {
        add_tile(task, {cell, std::min(kTileCells, in_.cells - cell)});
      }
      finish(task);
    });
    return true;
  }

 private:
  using Tile = std::array<float, kTileCells * simd::kMaxPanelWidth>;

  // Queries that use one head of k. Spare lanes of the last panel repeat the last query.
  struct Task {
    int64_t count;
    float* queries;  // Panels, as are the sums.
    float* sums;
    float* keys;  // One tile, as are the values.
    float* values;
    std::array<RowIndex, kTaskQueries> at;
    std::array<float, kTaskQueries> slopes;
    std::array<float, kTaskQueries> peaks;
    std::array<float, kTaskQueries> totals;
  };

  // The masks of one panel over one tile.
  struct Masks {
    std::array<const float*, simd::kMaxPanelWidth> of_lane;
    Tile rows;
    Piece open;
    bool all_zero;
  };

  void start(Task& task, int64_t head, int64_t first) const {
    const int64_t depth = in_.q.columns();
    const int64_t lanes = round_up(task.count, width_);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t query = first + std::min(lane, task.count - 1);
      const RowIndex at{query / in_.group, head % in_.k.shape[2] * in_.group + query % in_.group,
                        head / in_.k.shape[2]};
      task.at[lane] = at;
      task.slopes[lane] = in_.scoring.slope(at.i2);
      task.peaks[lane] = kNoPeak;
      task.totals[lane] = 0;
      const float* values = in_.queries.read(row_at(in_.q, at), {0, depth}, task.keys);
      float* column = task.queries + lane / width_ * width_ * depth + lane % width_;
      for (int64_t i = 0; i < depth; ++i) column[i * width_] = values[i];
    }
    std::fill_n(task.sums, lanes * in_.v.columns(), 0.0F);
  }

  void add_tile(Task& task, Piece tile) const {
    const simd::FloatRoutines& simd = machine_.simd->floats;
    const int64_t depth = in_.k.columns();
    const int64_t size = in_.v.columns();
    bool decoded = false;
    for (int64_t lane = 0; lane < task.count; lane += width_) {
      Masks masks;
      read_masks(&task.at[lane], tile, masks);
      const auto [first, cells] = masks.open;
      if (cells == 0) continue;
      if (!std::exchange(decoded, true)) {
        in_.keys.decode(in_.cell_row(in_.k, tile.first, task.at[0]), {0, depth}, task.keys,
                        tile.count, depth);
        in_.values.decode(in_.cell_row(in_.v, tile.first, task.at[0]), {0, size}, task.values,
                          tile.count, size);
      }
      alignas(64) Tile scores;
      std::fill_n(scores.data(), cells * width_, 0.0F);
      simd.add_product({task.keys + first * depth, cells, depth, depth, 1},
                       task.queries + lane * depth, width_, scores.data(), width_);
      in_.scoring.scale(scores.data(), cells * width_, scores.data());
      if (!masks.all_zero) add_masks(masks, &task.slopes[lane], scores.data());
      float* sums = task.sums + lane * size;
      simd.weigh_columns(scores.data(), cells, &task.peaks[lane], &task.totals[lane], sums, size);
      simd.add_product({task.values + first * size, size, cells, 1, size}, scores.data(), width_,
                       sums, width_);
    }
  }

  void read_masks(const RowIndex* at, Piece tile, Masks& masks) const {
    masks.open = {0, tile.count};
    masks.all_zero = true;
    if (!in_.scoring.has_mask()) return;
    const simd::RowRoutines& simd = machine_.simd->rows;
    OpenCells open;
    float* row = masks.rows.data();
    for (int64_t lane = 0; lane < width_; ++lane) {
      if (lane > 0 && at[lane].i1 == at[lane - 1].i1 && in_.scoring.heads_share_mask()) {
        masks.of_lane[lane] = masks.of_lane[lane - 1];
        continue;
      }
      in_.scoring.decode_mask(at[lane], tile, row);
      if (simd.maximum(row, tile.count, kMasked) != kMasked) open.include(row, tile.count);
      masks.all_zero = masks.all_zero && simd.squared_distance(row, tile.count, 0) == 0;
      masks.of_lane[lane] = std::exchange(row, row + kTileCells);
    }
    masks.open = open.piece();
  }

  void add_masks(const Masks& masks, const float* slopes, float* scores) const {
    for (int64_t lane = 0; lane < width_; ++lane) {
      const float* mask = masks.of_lane[lane] + masks.open.first;
      for (int64_t cell = 0; cell < masks.open.count; ++cell) {
        float& score = scores[cell * width_ + lane];
        score = mask[cell] == kMasked ? kMasked : score + slopes[lane] * mask[cell];
      }
    }
  }

  void finish(const Task& task) const {
    const int64_t size = in_.v.columns();
    for (int64_t lane = 0; lane < task.count; ++lane) {
      const float factor =
          in_.scoring.normaliser(task.at[lane].i2, task.peaks[lane], task.totals[lane]);
      const float* column = task.sums + lane / width_ * width_ * size + lane % width_;
      for (int64_t i = 0; i < size; ++i) task.values[i] = column[i * width_] * factor;
      in_.write_result(task.values, task.at[lane]);
    }
  }

  Machine machine_;
  AttentionInputs in_;
  int64_t width_;
  int64_t head_queries_;  // For each head of k: its heads of q, token after token.
  WorkLayout layout_;
  WorkArray<float> queries_;
  WorkArray<float> sums_;
  WorkArray<float> keys_;
  WorkArray<float> values_;
};

}  // namespace

std::unique_ptr<Kernel> make_prompt_attention(const Machine& machine, const Call& call) {
  return std::make_unique<PromptAttention>(machine, call);
}

}  // namespace outboard::cpu
