// Sums and extremes of rows. Few long rows are cut into parts, which threads share.
#include <cmath>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/row_access.h"
#include "device/cpu/kernels/work_layout.h"
#include "graph/scalar_math.h"
#include "tensor/views.h"

namespace outboard::cpu {
namespace {

class Reduce final : public Kernel {
 public:
  Reduce(const Machine& machine, const Call& call)
      : machine_(machine),
        x_(call.inputs[0]),
        output_(call.output),
        reduction_(call.parameters.as<ReduceParameters>().reduction),
        across_(x_.strides[1] < x_.strides[0] && x_.shape[1] >= kLeastRowsAcross),
        access_(machine, across_ ? transposed(x_) : x_),
        band_rows_(across_ ? std::min(kPieceElements, x_.shape[1]) : 1),
        bands_per_matrix_(divide_up(x_.shape[1], band_rows_)),
        bands_(bands_per_matrix_ * x_.shape[2] * x_.shape[3]),
        part_columns_(std::max(divide_up(x_.columns(), divide_up(kEnoughTasks, bands_)),
                               kLeastPartElements / band_rows_)),
        parts_(divide_up(x_.columns(), part_columns_)),
        partial_(layout_.add<double>(parts_ * x_.rows())) {}

  uint64_t work_bytes() const override { return layout_.bytes(); }

  bool run(std::byte* work) const override {
    double* partial = partial_.in(work);
    const int64_t cost = band_rows_ * std::min(part_columns_, x_.columns());
    for_each_item(machine_, parts_ * bands_, cost, [&](int64_t item, int /*thread*/) {
      const int64_t band = item % bands_;
      const int64_t in_matrix = band % bands_per_matrix_ * band_rows_;
      const Piece rows{band / bands_per_matrix_ * x_.shape[1] + in_matrix,
                       std::min(band_rows_, x_.shape[1] - in_matrix)};
      const int64_t first = item / bands_ * part_columns_;
      const Piece columns{first, std::min(part_columns_, x_.columns() - first)};
      double* results = partial + item / bands_ * x_.rows() + rows.first;
      if (across_) {
        reduce_across(rows, columns, results);
      } else {
        *results = reduce_along(rows.first, columns);
      }
    });
    for_each_item(machine_, x_.rows(), parts_, [&](int64_t row, int /*thread*/) {
      double result = neutral();
      for (int64_t part = 0; part < parts_; ++part)
        result = combine(result, partial[part * x_.rows() + row]);
      if (reduction_ == Reduction::mean) result /= static_cast<double>(x_.columns());
      store_float(output_.type, output_.row(row), static_cast<float>(result));
    });
    return true;
  }

 private:
  static constexpr int64_t kLeastRowsAcross = 8;
  static constexpr int64_t kEnoughTasks = 64;
  static constexpr int64_t kLeastPartElements = 1 << 16;

  bool adds() const { return reduction_ <= Reduction::mean; }
  double neutral() const { return adds() ? 0 : no_extreme(reduction_); }
  double combine(double left, double right) const {
    if (adds()) return left + right;
    return pick_extreme(reduction_, static_cast<float>(left), static_cast<float>(right));
  }

  double reduce_along(int64_t row, Piece columns) const {
    double result = neutral();
    for_each_piece(columns.count, [&](Piece piece) {
      PieceBuffer buffer;
      const float* values =
          access_.read(x_.row(row), {columns.first + piece.first, piece.count}, buffer.data());
      if (adds()) {
        result += machine_.simd->rows.sum(values, piece.count);
      } else {
        for (int64_t i = 0; i < piece.count; ++i) result = combine(result, values[i]);
      }
    });
    return result;
  }

  // For rows that lie side by side: a column at a time.
  void reduce_across(Piece rows, Piece columns, double* results) const {
    std::fill_n(results, rows.count, neutral());
    std::byte* first = x_.row(rows.first);
    for (int64_t column = columns.first; column < columns.first + columns.count; ++column) {
      PieceBuffer buffer;
      const float* values =
          access_.read(first + column * x_.strides[0], {0, rows.count}, buffer.data());
      for (int64_t i = 0; i < rows.count; ++i) results[i] = combine(results[i], values[i]);
    }
  }

  Machine machine_;
  const Tensor& x_;
  const Tensor& output_;
  Reduction reduction_;
  bool across_;
  RowAccess access_;
  int64_t band_rows_;  // That one task takes.
  int64_t bands_per_matrix_;
  int64_t bands_;
  int64_t part_columns_;
  int64_t parts_;
  WorkLayout layout_;
  WorkArray<double> partial_;
};

}  // namespace

std::unique_ptr<Kernel> make_reduction(const Machine& machine, const Call& call) {
  return std::make_unique<Reduce>(machine, call);
}

}  // namespace outboard::cpu
