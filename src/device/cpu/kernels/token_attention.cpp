#include "device/cpu/kernels/attention.h"
#include "device/cpu/kernels/work_layout.h"

namespace outboard::cpu {
namespace {

// Contexts are split until there are about this many tasks, but not into less than a few tiles.
constexpr int64_t kEnoughTasks = 128;
constexpr int64_t kLeastSplitCells = 2 * kTileCells;

class TokenAttention final : public Kernel {
 public:
  TokenAttention(const Machine& machine, const Call& call)
      : machine_(machine),
        in_(machine, call),
        groups_(in_.q.rows() / in_.group),
        split_cells_(
            std::max(kLeastSplitCells,
                     round_up(divide_up(in_.cells, divide_up(kEnoughTasks, groups_)), kTileCells))),
        splits_(divide_up(in_.cells, split_cells_)),
        sum_stride_(round_up(in_.v.columns(), machine.simd->panel_width)) {
    const int threads = machine.pool->threads();
    sums_ = layout_.add<float>(in_.group * sum_stride_, groups_ * splits_);
    weights_ = layout_.add<Weights>(in_.group, groups_ * splits_);
    queries_ = layout_.add<float>(in_.group * in_.q.columns(), threads);
    masks_ = layout_.add<float>(in_.group * kTileCells, threads);
    scores_ = layout_.add<float>(in_.group * kTileCells, threads);
    decoded_ = layout_.add<float>(kTileCells * std::max(in_.k.columns(), sum_stride_), threads);
  }

  uint64_t work_bytes() const override { return layout_.bytes(); }

  bool run(std::byte* work) const override {
    // Neighbouring heads first: their cells are usually neighbours in memory.
    machine_.pool->for_each(groups_ * splits_,
                            [&](int64_t task, int thread) { attend(task, work, thread); });
    for_each_item(
        machine_, in_.q.rows(), splits_ * sum_stride_,
        [&](int64_t query, int /*thread*/) { merge(query / in_.group, query % in_.group, work); });
    return true;
  }

 private:
  // Of one head over one split. Its sums are weighted by exp(score - peak).
  struct Weights {
    float peak;
    float total;
  };

  RowIndex query_of(int64_t group, int64_t member) const {
    const int64_t rest = group / in_.k.shape[2];
    return {rest % in_.q.shape[1], group % in_.k.shape[2] * in_.group + member,
            rest / in_.q.shape[1]};
  }

  void attend(int64_t task, std::byte* work, int thread) const {
    const RowIndex at = query_of(task % groups_, 0);
    const int64_t depth = in_.q.columns();
    float* sums = sums_.in(work, task);
    Weights* weights = weights_.in(work, task);
    float* queries = queries_.in(work, thread);
    float* masks = masks_.in(work, thread);
    float* scores = scores_.in(work, thread);
    std::fill_n(sums, in_.group * sum_stride_, 0.0F);
    for (int64_t i = 0; i < in_.group; ++i) {
      weights[i] = {kNoPeak, 0};
      in_.queries.decode(in_.q.row(at.i1, at.i2 + i, at.i3), {0, depth}, queries + i * depth);
    }
    const int64_t begin = task / groups_ * split_cells_;
    const int64_t end = std::min(in_.cells, begin + split_cells_);
    for (int64_t first = begin; first < end; first += kTileCells) {
      const Piece open = read_masks(at, {first, std::min(kTileCells, end - first)}, masks);
      if (open.count == 0) continue;
      const Piece cells{first + open.first, open.count};
      score(at, cells, queries, decoded_.in(work, thread), scores);
      for (int64_t i = 0; i < in_.group; ++i) {
        const float* mask =
            masks + (in_.scoring.heads_share_mask() ? 0 : i * kTileCells) + open.first;
        weigh(at.i2 + i, scores + i * cells.count, mask, cells.count, weights[i],
              sums + i * sum_stride_);
      }
      add_values(at, cells, scores, decoded_.in(work, thread), sums);
    }
  }

  Piece read_masks(RowIndex at, Piece tile, float* masks) const {
    if (!in_.scoring.has_mask()) return {0, tile.count};
    OpenCells open;
    for (int64_t i = 0; i < (in_.scoring.heads_share_mask() ? 1 : in_.group); ++i) {
      in_.scoring.decode_mask({at.i1, at.i2 + i, at.i3}, tile, masks + i * kTileCells);
      open.include(masks + i * kTileCells, tile.count);
    }
    return open.piece();
  }

  void score(RowIndex at, Piece cells, const float* queries, float* decoded, float* scores) const {
    const int64_t depth = in_.q.columns();
    const int64_t row_bytes = depth * int64_t{sizeof(float)};
    std::byte* first = in_.cell_row(in_.k, cells.first, at);
    simd::Rows keys{in_.k.type, first, in_.k.strides[1], cells.count};
    if (!is_float(keys.type) || !in_.keys.is_dense()) {
      in_.keys.decode(first, {0, depth}, decoded, cells.count, depth);
      keys = {Type::f32, reinterpret_cast<const std::byte*>(decoded), row_bytes, cells.count};
    }
    std::fill_n(scores, in_.group * cells.count, 0.0F);
    machine_.simd->floats.add_dots(
        keys, {Type::f32, reinterpret_cast<const std::byte*>(queries), row_bytes, in_.group}, depth,
        scores, cells.count);
    in_.scoring.scale(scores, in_.group * cells.count, scores);
  }

  void weigh(int64_t head, float* scores, const float* mask, int64_t count, Weights& weights,
             float* sums) const {
    const simd::RowRoutines& simd = machine_.simd->rows;
    if (in_.scoring.has_mask()) simd.add_mask(scores, mask, count, in_.scoring.slope(head));
    const float peak = simd.maximum(scores, count, weights.peak);
    if (peak != weights.peak && weights.total != 0) {
      const float decay = std::exp(weights.peak - peak);
      weights.total *= decay;
      simd.rescale(sums, sum_stride_, 0, decay, 0, sums);
    }
    weights = {peak, weights.total + simd.exponentiate(scores, count, peak)};
  }

  void add_values(RowIndex at, Piece cells, const float* scores, float* decoded,
                  float* sums) const {
    const int64_t size = in_.v.columns();
    in_.values.decode(in_.cell_row(in_.v, cells.first, at), {0, size}, decoded, cells.count,
                      sum_stride_);
    for (int64_t cell = 0; size < sum_stride_ && cell < cells.count; ++cell) {
      std::fill_n(decoded + cell * sum_stride_ + size, sum_stride_ - size, 0.0F);
    }
    for (int64_t first = 0; first < size; first += machine_.simd->panel_width) {
      machine_.simd->floats.add_product({scores, in_.group, cells.count, cells.count, 1},
                                        decoded + first, sum_stride_, sums + first, sum_stride_);
    }
  }

  void merge(int64_t group, int64_t member, std::byte* work) const {
    const simd::RowRoutines& simd = machine_.simd->rows;
    const auto weights = [&](int64_t split) {
      return weights_.in(work, split * groups_ + group)[member];
    };
    float peak = kNoPeak;
    for (int64_t split = 0; split < splits_; ++split) peak = std::max(peak, weights(split).peak);
    const int64_t size = in_.v.columns();
    float* result = sums_.in(work, group) + member * sum_stride_;
    float total = 0;
    for (int64_t split = 0; split < splits_; ++split) {
      if (weights(split).total == 0) continue;
      const float decay = std::exp(weights(split).peak - peak);
      total += weights(split).total * decay;
      float* sums = sums_.in(work, split * groups_ + group) + member * sum_stride_;
      simd.rescale(sums, size, 0, decay, 0, sums);
      if (split > 0) simd.combine(Op::add, result, sums, size, result);
    }
    const RowIndex at = query_of(group, member);
    simd.rescale(result, size, 0, in_.scoring.normaliser(at.i2, peak, total), 0, result);
    in_.write_result(result, at);
  }

  Machine machine_;
  AttentionInputs in_;
  int64_t groups_;  // Of one token's heads that share a head of k.
  int64_t split_cells_;
  int64_t splits_;
  int64_t sum_stride_;
  WorkLayout layout_;
  WorkArray<float> sums_;  // These two for each task, the others for each thread.
  WorkArray<Weights> weights_;
  WorkArray<float> queries_;
  WorkArray<float> masks_;
  WorkArray<float> scores_;
  WorkArray<float> decoded_;
};

}  // namespace

std::unique_ptr<Kernel> make_token_attention(const Machine& machine, const Call& call) {
  return std::make_unique<TokenAttention>(machine, call);
}

}  // namespace outboard::cpu
