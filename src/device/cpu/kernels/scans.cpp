// Operations that work their way along a row, or down a column. Threads share the rows.
#include <cmath>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/row_access.h"
#include "device/cpu/kernels/work_layout.h"
#include "device/shared/sort_key.h"

namespace outboard::cpu {
namespace {

class Scan final : public Kernel {
 public:
  Scan(const Machine& machine, const Call& call)
      : machine_(machine), call_(call), input_(machine, call.inputs[0]) {
    if (call.op == Op::argsort)
      keys_ = layout_.add<uint64_t>(call.inputs[0].columns(), machine.pool->threads());
  }

  uint64_t work_bytes() const override { return layout_.bytes(); }

  bool run(std::byte* work) const override {
    const Tensor& x = call_.inputs[0];
    for_each_item(machine_, x.rows(), x.columns(), [&](int64_t row, int thread) {
      std::byte* to = call_.output.row(row);
      if (call_.op == Op::running_sum) accumulate(x.row(row), to);
      if (call_.op == Op::argsort) sort(x.row(row), keys_.in(work, thread), to);
    });
    return true;
  }

 private:
  template <typename Visitor>
  void for_each_value(std::byte* row, const Visitor& visit) const {
    for_each_piece(call_.inputs[0].columns(), [&](Piece piece) {
      PieceBuffer buffer;
      const float* values = input_.read(row, piece, buffer.data());
      for (int64_t i = 0; i < piece.count; ++i) visit(piece.first + i, values[i]);
    });
  }

  void accumulate(std::byte* row, std::byte* to) const {
    double sum = 0;
    for_each_value(row, [&](int64_t column, float value) {
      sum += value;
      store_float(call_.output.type, to + column * call_.output.strides[0],
                  static_cast<float>(sum));
    });
  }

  void sort(std::byte* row, uint64_t* keys, std::byte* to) const {
    const auto wanted = call_.parameters.as<SortParameters>();
    for_each_value(row, [&](int64_t column, float value) {
      keys[column] = sort_key(wanted.order, value, column);
    });
    std::nth_element(keys, keys + wanted.count, keys + call_.inputs[0].columns());
    std::sort(keys, keys + wanted.count);
    for (int64_t i = 0; i < wanted.count; ++i)
      store(to + i * call_.output.strides[0], static_cast<uint32_t>(keys[i]));
  }

  Machine machine_;
  const Call& call_;
  RowAccess input_;
  WorkLayout layout_;
  WorkArray<uint64_t> keys_;
};

// A task takes a few columns of one system through all its rows.
class TriangularSolver final : public Kernel {
 public:
  TriangularSolver(const Machine& machine, const Call& call)
      : machine_(machine),
        call_(call),
        sides_(machine, call.inputs[1]),
        solution_(machine, call.output) {}

  bool run(std::byte* /*work*/) const override {
    const Shape& shape = call_.output.shape;
    const int64_t strips = divide_up(shape[0], kStrip);
    for_each_item(machine_, strips * shape[2] * shape[3], shape[1] * shape[1],
                  [&](int64_t item, int /*thread*/) {
                    const int64_t first = item % strips * kStrip;
                    const int64_t system = item / strips;
                    for (int64_t row = 0; row < shape[1]; ++row)
                      solve_row({row, system % shape[2], system / shape[2]},
                                {first, std::min(kStrip, shape[0] - first)});
                  });
    return true;
  }

 private:
  static constexpr int64_t kStrip = 32;

  void solve_row(RowIndex at, Piece piece) const {
    const Tensor& a = call_.inputs[0];
    const auto factor = [&](int64_t column) {
      return load_float(a.type, row_at(a, at) + column * a.strides[0]);
    };
    std::array<float, kStrip> rest{};
    std::array<float, kStrip> buffer{};
    sides_.decode(row_at(call_.inputs[1], at), piece, rest.data());
    for (int64_t solved = 0; solved < at.i1; ++solved) {
      const float* x = solution_.read(call_.output.row(solved, at.i2, at.i3), piece, buffer.data());
      const float weight = factor(solved);
      for (int64_t i = 0; i < piece.count; ++i) rest[i] -= weight * x[i];
    }
    for (float& value : rest) value /= factor(at.i1);
    solution_.write(rest.data(), row_at(call_.output, at), piece);
  }

  Machine machine_;
  const Call& call_;
  RowAccess sides_;
  RowAccess solution_;
};

}  // namespace

std::unique_ptr<Kernel> make_scan(const Machine& machine, const Call& call) {
  return std::make_unique<Scan>(machine, call);
}

std::unique_ptr<Kernel> make_triangular_solver(const Machine& machine, const Call& call) {
  return std::make_unique<TriangularSolver>(machine, call);
}

}  // namespace outboard::cpu
