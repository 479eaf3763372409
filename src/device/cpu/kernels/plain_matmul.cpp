// Products with weights of any type as they lie in a tensor, in float32.
#include <utility>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/product_shape.h"
#include "device/cpu/kernels/row_dots.h"
#include "device/cpu/kernels/work_layout.h"
#include "tensor/views.h"

namespace outboard::cpu {
namespace {

// A whole number of register tiles on every processor.
constexpr int64_t kTileRows = 24;

// Whether neighbouring rows lie side by side, as those of the right-hand matrix in NumPy's a @ b.
bool is_transposed(const Layout& weights) {
  return !weights.has_dense_rows() && weights.strides[1] == type_info(weights.type).block_bytes;
}

// For few inputs, where reading the weights takes the time: dot products along their rows.
class DotMatmul final : public Kernel {
 public:
  DotMatmul(const Machine& machine, const Call& call)
      : machine_(machine),
        call_(call),
        shape_(call.inputs[0], call.inputs[1]),
        weights_(machine, call.inputs[0]),
        x_(machine, call.inputs[1]),
        result_(machine, call.output),
        task_rows_(
            round_up(divide_up(kTaskWeights, shape_.depth + kRowOverhead), RowDots::kRowsAtOnce)),
        inputs_(layout_.add<float>(call.inputs[1].elements())),
        sums_(layout_.add<float>(shape_.inputs * task_rows_, machine.pool->threads())) {}

  uint64_t work_bytes() const override { return layout_.bytes(); }

  bool run(std::byte* work) const override {
    float* inputs = inputs_.in(work);
    const int64_t depth = shape_.depth;
    for_each_item(machine_, shape_.matrices * shape_.inputs, depth, [&](int64_t i, int /*thread*/) {
      x_.decode(shape_.row(call_.inputs[1], i / shape_.inputs, i % shape_.inputs), {0, depth},
                inputs + i * depth);
    });
    const int64_t rows = call_.output.columns();
    const int64_t tasks = divide_up(rows, task_rows_);
    machine_.pool->for_each(shape_.matrices * tasks, [&](int64_t index, int thread) {
      const int64_t matrix = index / tasks;
      const int64_t first = index % tasks * task_rows_;
      const Piece piece{first, std::min(task_rows_, rows - first)};
      float* sums = sums_.in(work, thread);
      weights_.multiply(matrix, piece, inputs + matrix * shape_.inputs * depth, shape_.inputs,
                        sums);
      for (int64_t i = 0; i < shape_.inputs; ++i) {
        result_.write(sums + i * piece.count, shape_.row(call_.output, matrix, i), piece);
      }
    });
    return true;
  }

 private:
  static constexpr int64_t kTaskWeights = 1 << 15;
  static constexpr int64_t kRowOverhead = 32;

  Machine machine_;
  const Call& call_;
  ProductShape shape_;
  RowDots weights_;
  RowAccess x_;
  RowAccess result_;
  int64_t task_rows_;
  WorkLayout layout_;
  WorkArray<float> inputs_;
  WorkArray<float> sums_;
};

// For many inputs. They are transposed into panels, each input in a lane of its own, so that the
// weights need only be decoded.
class PanelMatmul final : public Kernel {
 public:
  PanelMatmul(const Machine& machine, const Call& call)
      : machine_(machine),
        call_(call),
        shape_(call.inputs[0], call.inputs[1]),
        weights_(machine,
                 is_transposed(call.inputs[0]) ? transposed(call.inputs[0]) : call.inputs[0]),
        x_(machine, call.inputs[1]),
        result_(machine, call.output),
        width_(machine.simd->panel_width),
        panels_(divide_up(shape_.inputs, width_)),
        batch_(even_part(shape_.inputs, kMostBatchInputs, width_)),
        inputs_(
            layout_.add<float>(checked_multiply(shape_.matrices * panels_ * width_, shape_.depth))),
        decoded_(layout_.add<float>(kTaskRows * kDecodedStride, machine.pool->threads())),
        sums_(layout_.add<float>(kTaskRows * batch_, machine.pool->threads())) {
    if (has_integers()) totals_ = layout_.add<int32_t>(kTaskRows * batch_, machine.pool->threads());
  }

  uint64_t work_bytes() const override { return layout_.bytes(); }

  bool run(std::byte* work) const override {
    const int64_t panel_size = shape_.depth * width_;
    for_each_item(machine_, shape_.matrices * panels_, panel_size, [&](int64_t i, int /*thread*/) {
      transpose(i / panels_, i % panels_ * width_, inputs_.in(work) + i * panel_size);
    });
    const int64_t rows = call_.output.columns();
    const int64_t tasks = divide_up(rows, kTaskRows);
    const int64_t batches = divide_up(shape_.inputs, batch_);
    machine_.pool->for_each(shape_.matrices * batches * tasks, [&](int64_t index, int thread) {
      const int64_t row = index % tasks * kTaskRows;
      const int64_t input = index / tasks % batches * batch_;
      run_task(index / tasks / batches, {row, std::min(kTaskRows, rows - row)},
               {input, std::min(batch_, shape_.inputs - input)}, work, thread);
    });
    return true;
  }

 private:
  static constexpr int64_t kTaskRows = 2 * kTileRows;
  static constexpr int64_t kMostBatchInputs = 256;
  // This much of a panel stays in the first-level cache. It is whole blocks of any format.
  static constexpr int64_t kDepthAtOnce = 256;
  // Not a power of two, or the rows of a tile would compete for the same cache sets.
  static constexpr int64_t kDecodedStride = kDepthAtOnce + 16;

  void transpose(int64_t matrix, int64_t first, float* panel) const {
    for (int64_t k = 0; k < shape_.depth; k += kDepthAtOnce) {
      const Piece piece{k, std::min(kDepthAtOnce, shape_.depth - k)};
      for (int64_t lane = 0; lane < width_; ++lane) {
        // Spare lanes repeat the last input.
        const int64_t input = std::min(first + lane, shape_.inputs - 1);
        std::array<float, kDepthAtOnce> buffer;
        const float* values =
            x_.read(shape_.row(call_.inputs[1], matrix, input), piece, buffer.data());
        for (int64_t i = 0; i < piece.count; ++i) panel[(k + i) * width_ + lane] = values[i];
      }
    }
  }

  bool has_integers() const { return call_.output.type == Type::i32; }

  simd::Scalars decode_weights(int64_t matrix, Piece rows, Piece columns, float* to) const {
    const Tensor& weights = call_.inputs[0];
    std::byte* first = weights.row(matrix * weights.shape[1] + rows.first);
    if (is_transposed(weights)) {
      weights_.decode(first + columns.first * weights.strides[0], {0, rows.count}, to,
                      columns.count, kTaskRows);
      return {to, rows.count, columns.count, 1, kTaskRows};
    }
    weights_.decode(first, columns, to, rows.count, kDecodedStride);
    return {to, rows.count, columns.count, kDecodedStride, 1};
  }

  void run_task(int64_t matrix, Piece rows, Piece inputs, std::byte* work, int thread) const {
    const int64_t panels = divide_up(inputs.count, width_);
    const float* x = inputs_.in(work) + (matrix * panels_ * width_ + inputs.first) * shape_.depth;
    float* decoded = decoded_.in(work, thread);
    float* sums = sums_.in(work, thread);
    int32_t* totals = totals_.in(work, thread);
    const int64_t sum_count = panels * kTaskRows * width_;
    std::fill_n(sums, sum_count, 0.0F);
    if (has_integers()) std::fill_n(totals, sum_count, 0);
    for (int64_t k = 0; k < shape_.depth; k += kDepthAtOnce) {
      const Piece piece{k, std::min(kDepthAtOnce, shape_.depth - k)};
      const simd::Scalars weights = decode_weights(matrix, rows, piece, decoded);
      for (int64_t panel = 0; panel < panels; ++panel) {
        machine_.simd->floats.add_product(weights, x + (panel * shape_.depth + k) * width_, width_,
                                          sums + panel * kTaskRows * width_, width_);
      }
      // Floats hold the sums of so few products of i8 exactly.
      for (int64_t i = 0; has_integers() && i < sum_count; ++i)
        totals[i] += static_cast<int32_t>(std::exchange(sums[i], 0));
    }
    for (int64_t i = 0; i < inputs.count; ++i) {
      std::byte* destination = shape_.row(call_.output, matrix, inputs.first + i);
      const int64_t column = i / width_ * kTaskRows * width_ + i % width_;
      if (has_integers()) {
        for (int64_t row = 0; row < rows.count; ++row)
          store(result_.address(destination, rows.first + row), totals[column + row * width_]);
        continue;
      }
      float* to = result_.place(destination, rows, decoded);
      for (int64_t row = 0; row < rows.count; ++row) to[row] = sums[column + row * width_];
      result_.write(to, destination, rows);
    }
  }

  Machine machine_;
  const Call& call_;
  ProductShape shape_;
  RowAccess weights_;
  RowAccess x_;
  RowAccess result_;
  int64_t width_;
  int64_t panels_;  // For each matrix.
  int64_t batch_;
  WorkLayout layout_;
  WorkArray<float> inputs_;
  WorkArray<float> decoded_;
  WorkArray<float> sums_;
  WorkArray<int32_t> totals_;
};

}  // namespace

std::unique_ptr<Kernel> make_plain_matmul(const Machine& machine, const Call& call) {
  const Tensor& weights = call.inputs[0];
  if (is_real(weights.type) && !is_transposed(weights) &&
      ProductShape(weights, call.inputs[1]).inputs < machine.simd->panel_width) {
    return std::make_unique<DotMatmul>(machine, call);
  }
  return std::make_unique<PanelMatmul>(machine, call);
}

}  // namespace outboard::cpu
