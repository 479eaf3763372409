// Attention inside small square windows. Each lane of a panel is a query.
#include <cmath>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/row_access.h"
#include "device/cpu/kernels/scoring.h"
#include "device/cpu/kernels/work_layout.h"

namespace outboard::cpu {
namespace {

// The biases of all pairs of tokens are laid out, which grows with the fourth power of this.
constexpr size_t kLargestFastWindow = 16;

class WindowAttention final : public Kernel {
 public:
  WindowAttention(const Machine& machine, const Call& call)
      : machine_(machine),
        call_(call),
        window_(call.parameters.as<WindowAttentionParameters>()),
        pooled_(call.op == Op::pooled_attention),
        heads_(call.inputs[1].columns()),
        channels_(call.output.columns()),
        head_size_(channels_ / heads_),
        tokens_(int64_t{window_.size} * window_.size),
        width_(machine.simd->panel_width),
        lanes_(round_up(tokens_, width_)),
        qkv_(machine, call.inputs[0]),
        result_(machine, call.output),
        biases_(layout_.add<float>(heads_ * lanes_ * tokens_)),
        rows_(per_thread(tokens_ * 3 * channels_)),
        results_(per_thread(tokens_ * channels_)),
        queries_(per_thread(head_size_ * width_)),
        scores_(per_thread(tokens_ * width_)),
        sums_(per_thread(head_size_ * width_)) {}

  uint64_t work_bytes() const override { return layout_.bytes(); }

  bool run(std::byte* work) const override {
    machine_.pool->for_each(heads_, [&](int64_t head) { spread_bias(head, work); });
    const int64_t step = pooled_ ? 1 : window_.size;
    const int64_t columns = call_.output.shape[1] / step;
    const int64_t rows = call_.output.shape[2] / step;
    for_each_item(machine_, columns * rows * call_.output.shape[3], lanes_ * channels_,
                  [&](int64_t item, int thread) {
                    const int64_t line = item / columns;
                    run_window({item % columns * step + window_.shift,
                                line % rows * step + window_.shift, line / rows},
                               work, thread);
                  });
    return true;
  }

 private:
  WorkArray<float> per_thread(int64_t count) {
    return layout_.add<float>(count, machine_.pool->threads());
  }

  // As panels of [key][query].
  void spread_bias(int64_t head, std::byte* work) const {
    const auto* table = reinterpret_cast<const float*>(call_.inputs[2].data);
    const int size = window_.size;
    float* to = biases_.in(work) + head * lanes_ * tokens_;
    for (int first = 0; first < tokens_; first += static_cast<int>(width_)) {
      for (int key = 0; key < tokens_; ++key) {
        for (int query = first; query < first + width_; ++query) {
          const int dy = query / size - key / size + size - 1;
          const int dx = query % size - key % size + size - 1;
          const bool used = table != nullptr && query < tokens_;
          *to++ = used ? table[(dy * (2 * size - 1) + dx) * heads_ + head] : 0;
        }
      }
    }
  }

  RowIndex place_of(RowIndex corner, int64_t token) const {
    const Shape& shape = call_.inputs[0].shape;
    return {(corner.i1 + token % window_.size) % shape[1],
            (corner.i2 + token / window_.size) % shape[2], corner.i3};
  }

  void normalise(float* row) const {
    for (float* part = row; part < row + 2 * channels_; part += head_size_) {
      double squares = 0;
      for (int64_t i = 0; i < head_size_; ++i) squares += double{part[i]} * part[i];
      const float factor = 1 / std::max(static_cast<float>(std::sqrt(squares)), kLeastLength);
      for (int64_t i = 0; i < head_size_; ++i) part[i] *= factor;
    }
  }

  void run_window(RowIndex corner, std::byte* work, int thread) const {
    float* rows = rows_.in(work, thread);
    float* results = results_.in(work, thread);
    std::array<uint8_t, kLargestFastWindow * kLargestFastWindow> zones;
    for (int64_t token = 0; token < tokens_; ++token) {
      const RowIndex at = place_of(corner, token);
      zones[token] = (at.i1 < corner.i1 ? 1 : 0) + (at.i2 < corner.i2 ? 2 : 0);
      float* row = rows + token * 3 * channels_;
      qkv_.decode(row_at(call_.inputs[0], at), {0, 3 * channels_}, row);
      if (window_.scores == Scores::cosine) normalise(row);
    }
    const bool wraps = zones[tokens_ - 1] != 0;
    for (int64_t head = 0; head < heads_; ++head) {
      for (int64_t first = 0; first < tokens_; first += width_) {
        attend(head, {first, std::min(width_, tokens_ - first)}, wraps ? zones.data() : nullptr,
               work, thread);
      }
    }
    if (pooled_) {
      const simd::RowRoutines& simd = machine_.simd->rows;
      for (int64_t token = 1; token < tokens_; ++token)
        simd.combine(Op::add, results, results + token * channels_, channels_, results);
      simd.rescale(results, channels_, 0, 1 / static_cast<float>(tokens_), 0, results);
    }
    for (int64_t token = 0; token < (pooled_ ? 1 : tokens_); ++token) {
      result_.write(results + token * channels_, row_at(call_.output, place_of(corner, token)),
                    {0, channels_});
    }
  }

  // One head's results for a panel of queries. `zones` is null if the window does not wrap.
  void attend(int64_t head, Piece queries, const uint8_t* zones, std::byte* work,
              int thread) const {
    const simd::FloatRoutines& simd = machine_.simd->floats;
    const int64_t stride = 3 * channels_;
    const float* q = rows_.in(work, thread) + head * head_size_;
    const float scale = reinterpret_cast<const float*>(call_.inputs[1].data)[head];
    float* panel = queries_.in(work, thread);
    if (queries.count < width_) std::fill_n(panel, head_size_ * width_, 0.0F);
    for (int64_t lane = 0; lane < queries.count; ++lane) {
      const float* query = q + (queries.first + lane) * stride;
      for (int64_t i = 0; i < head_size_; ++i) panel[i * width_ + lane] = scale * query[i];
    }

    float* scores = scores_.in(work, thread);
    std::copy_n(biases_.in(work) + (head * lanes_ + queries.first) * tokens_, tokens_ * width_,
                scores);
    for (int64_t key = 0; zones != nullptr && key < tokens_; ++key) {
      for (int64_t lane = 0; lane < queries.count; ++lane) {
        if (zones[key] != zones[queries.first + lane])
          scores[key * width_ + lane] -= window_.penalty;
      }
    }
    simd.add_product({q + channels_, tokens_, head_size_, stride, 1}, panel, width_, scores,
                     width_);

    std::array<float, simd::kMaxPanelWidth> peaks;
    std::array<float, simd::kMaxPanelWidth> totals{};
    peaks.fill(kNoPeak);
    simd.weigh_columns(scores, tokens_, peaks.data(), totals.data(), nullptr, 0);
    float* sums = sums_.in(work, thread);
    std::fill_n(sums, head_size_ * width_, 0.0F);
    simd.add_product({q + 2 * channels_, head_size_, tokens_, 1, stride}, scores, width_, sums,
                     width_);
    for (int64_t lane = 0; lane < queries.count; ++lane) {
      float* to =
          results_.in(work, thread) + (queries.first + lane) * channels_ + head * head_size_;
      const float factor = 1 / totals[lane];
      for (int64_t i = 0; i < head_size_; ++i) to[i] = sums[i * width_ + lane] * factor;
    }
  }

  Machine machine_;
  const Call& call_;
  WindowAttentionParameters window_;
  bool pooled_;
  int64_t heads_;
  int64_t channels_;
  int64_t head_size_;
  int64_t tokens_;
  int64_t width_;
  int64_t lanes_;
  RowAccess qkv_;
  RowAccess result_;
  WorkLayout layout_;
  WorkArray<float> biases_;
  WorkArray<float> rows_;
  WorkArray<float> results_;
  WorkArray<float> queries_;
  WorkArray<float> scores_;
  WorkArray<float> sums_;
};

}  // namespace

std::unique_ptr<Kernel> make_window_attention(const Machine& machine, const Call& call) {
  if (call.parameters.as<WindowAttentionParameters>().size > int{kLargestFastWindow})
    return nullptr;
  return std::make_unique<WindowAttention>(machine, call);
}

}  // namespace outboard::cpu
