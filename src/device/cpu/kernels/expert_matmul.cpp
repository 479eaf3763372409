// Products with experts. The rows of the result are sorted by their ids, so that each expert's
// weights are read once for a batch of them.
#include <span>
#include <vector>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/quantised_inputs.h"
#include "device/cpu/kernels/row_dots.h"
#include "device/cpu/kernels/work_layout.h"
#include "device/cpu/packing.h"

namespace outboard::cpu {
namespace {

class ExpertMatmul final : public Kernel {
 public:
  ExpertMatmul(const Machine& machine, const Call& call)
      : machine_(machine),
        weights_(call.inputs[0]),
        x_(call.inputs[1]),
        ids_(call.inputs[2]),
        result_(call.output),
        x_access_(machine, x_),
        result_access_(machine, result_),
        dots_(machine, weights_),
        width_(machine.simd->panel_width),
        groups_(x_.columns() / simd::kGroupElements),
        tile_rows_(weights_.packed ? machine.simd->quantised.tile_rows : 1),
        batch_rows_(round_up(kMostBatchRows, tile_rows_)),
        task_columns_(round_up(divide_up(kTaskWeights, x_.columns() + 1), width_)),
        sums_(layout_.add<float>(batch_rows_ * width_, machine.pool->threads())) {
    const int64_t rows = result_.rows();
    choices_ = layout_.add<Choice>(rows);
    const int64_t places = rows + std::min(rows, weights_.shape[2]) * (tile_rows_ - 1);
    if (weights_.packed) {
      routines_ = machine.simd->quantised.for_type(weights_.type);
      panel_bytes_ = panel_bytes(machine, weights_);
      blocks_ = x_.columns() / type_info(weights_.type).block_elements;
      quantised_ = layout_.add<simd::Group>(checked_multiply(places, groups_));
    } else {
      decoded_ = layout_.add<float>(checked_multiply(places, x_.columns()));
    }
  }

  uint64_t work_bytes() const override { return layout_.bytes(); }

  bool run(std::byte* work) const override {
    std::span choices(choices_.in(work), result_.rows());
    const bool ids_in_range = read_ids(choices);
    std::ranges::sort(choices);
    const std::vector<Batch> batches = cut_into_batches(choices);
    const int64_t count = std::ssize(batches);
    if (count == 0) return ids_in_range;
    for_each_item(machine_, count, x_.columns() * std::ssize(choices) / count,
                  [&](int64_t batch, int /*thread*/) { gather(batches[batch], work); });
    const int64_t tasks = divide_up(result_.columns(), task_columns_);
    machine_.pool->for_each(count * tasks, [&](int64_t index, int thread) {
      const int64_t first = index % tasks * task_columns_;
      const int64_t end = std::min(result_.columns(), first + task_columns_);
      for (int64_t column = first; column < end; column += width_) {
        multiply(batches[index / tasks], {column, std::min(width_, end - column)}, work,
                 sums_.in(work, thread));
      }
    });
    return ids_in_range;
  }

 private:
  static constexpr int64_t kMostBatchRows = 64;
  static constexpr int64_t kTaskWeights = 1 << 17;

  struct Choice {
    int64_t expert;
    int64_t row;

    auto operator<=>(const Choice&) const = default;
  };

  // Rows with one expert. Their inputs are gathered in whole tiles, from a place on.
  struct Batch {
    std::span<const Choice> choices;
    int64_t tile;
    int64_t place;

    int64_t places() const { return round_up(std::ssize(choices), tile); }
  };

  // Leaves `choices` as long as there are rows with an expert. The others are cleared here.
  bool read_ids(std::span<Choice>& choices) const {
    bool in_range = true;
    size_t count = 0;
    for (int64_t row = 0; row < result_.rows(); ++row) {
      const RowIndex at = row_index(result_, row);
      const auto id = load<int32_t>(ids_.row(at.i2, 0, 0) + at.i1 * ids_.strides[0]);
      if (id >= 0 && id < weights_.shape[2]) {
        choices[count++] = {id, row};
        continue;
      }
      in_range = in_range && id == kNoExpert;
      const PieceBuffer zeros{};
      for_each_piece(result_.columns(), [&](Piece piece) {
        result_access_.write(zeros.data(), row_at(result_, at), piece);
      });
    }
    choices = choices.first(count);
    return in_range;
  }

  std::vector<Batch> cut_into_batches(std::span<const Choice> choices) const {
    std::vector<Batch> batches;
    for (int64_t place = 0; !choices.empty(); place += batches.back().places()) {
      const auto others = std::ranges::upper_bound(choices, choices[0].expert, {}, &Choice::expert);
      const int64_t count = std::min(others - choices.begin(), batch_rows_);
      batches.push_back({choices.first(count), count <= kMostSingleInputs ? 1 : tile_rows_, place});
      choices = choices.subspan(count);
    }
    return batches;
  }

  void gather(const Batch& batch, std::byte* work) const {
    for (int64_t i = 0; i < batch.places(); ++i) {
      // Spare places repeat the last row.
      const Choice& choice = batch.choices[std::min(i, std::ssize(batch.choices) - 1)];
      std::byte* row = wrapped_row(x_, row_index(result_, choice.row));
      if (!weights_.packed) {
        x_access_.decode(row, {0, x_.columns()},
                         decoded_.in(work) + (batch.place + i) * x_.columns());
        continue;
      }
      const int64_t in_tile = i % batch.tile;
      quantise_row(machine_, x_access_, row, x_.columns(),
                   quantised_.in(work) + (batch.place + i - in_tile) * groups_ + in_tile,
                   batch.tile);
    }
  }

  // `columns` are one panel's.
  void multiply(const Batch& batch, Piece columns, std::byte* work, float* sums) const {
    const int64_t expert = batch.choices[0].expert;
    const int64_t count = std::ssize(batch.choices);
    if (weights_.packed) {
      const int64_t panel = expert * divide_up(result_.columns(), width_) + columns.first / width_;
      multiply_panel(weights_.data + panel * panel_bytes_, batch,
                     quantised_.in(work) + batch.place * groups_, sums);
    } else {
      dots_.multiply(expert, columns, decoded_.in(work) + batch.place * x_.columns(), count, sums);
    }
    for (int64_t i = 0; i < count; ++i) {
      result_access_.write(sums + i * (weights_.packed ? width_ : columns.count),
                           result_.row(batch.choices[i].row), columns);
    }
  }

  void multiply_panel(const std::byte* panel, const Batch& batch, const simd::Group* x,
                      float* sums) const {
    if (batch.tile > 1) {
      routines_.multiply_tiles(panel, blocks_, x, batch.places() / batch.tile, sums);
      return;
    }
    for (int64_t i = 0; i < batch.places(); ++i)
      routines_.multiply_row(panel, blocks_, x + i * groups_, sums + i * width_);
  }

  Machine machine_;
  const Tensor& weights_;
  const Tensor& x_;
  const Tensor& ids_;
  const Tensor& result_;
  RowAccess x_access_;
  RowAccess result_access_;
  RowDots dots_;
  int64_t width_;
  int64_t groups_;
  int64_t tile_rows_;
  int64_t batch_rows_;
  int64_t task_columns_;
  simd::PanelRoutines routines_{};
  int64_t panel_bytes_ = 0;
  int64_t blocks_ = 0;
  WorkLayout layout_;
  WorkArray<float> sums_;
  WorkArray<Choice> choices_;
  WorkArray<simd::Group> quantised_;
  WorkArray<float> decoded_;
};

}  // namespace

std::unique_ptr<Kernel> make_expert_matmul(const Machine& machine, const Call& call) {
  return std::make_unique<ExpertMatmul>(machine, call);
}

}  // namespace outboard::cpu
