#include "device/shared/formulas.h"

#include <atomic>

#include "device/cpu/kernels/kernel.h"
#include "device/cpu/kernels/row_access.h"

namespace outboard::cpu {
namespace {

template <typename Formula>
class EachElement final : public Kernel {
 public:
  EachElement(const Machine& machine, const Formula& formula)
      : machine_(machine), formula_(formula) {}

  bool run(std::byte* /*work*/) const override {
    std::atomic<bool> in_range = true;
    for_each_row_piece(machine_, formula_.output, [&](int64_t row, Piece piece) {
      const Formula formula = formula_;  // Stores cannot change this one, so it stays in registers.
      const RowIndex index = row_index(formula.output, row);
      formulas::Index at{static_cast<int>(piece.first), static_cast<int>(index.i1),
                         static_cast<int>(index.i2), static_cast<int>(index.i3)};
      for (; at[0] < piece.first + piece.count; ++at[0]) {
        if (!formula.write(at)) in_range = false;
      }
    });
    return in_range;
  }

 private:
  Machine machine_;
  Formula formula_;
};

// Resizing to the nearest that leaves each row as it is, as in a map whose channels run fastest.
class NearestRows final : public Kernel {
 public:
  NearestRows(const Machine& machine, const Call& call)
      : machine_(machine),
        resize_(formulas::resize_of(call)),
        x_(machine, call.inputs[0]),
        result_(machine, call.output) {}

  bool run(std::byte* /*work*/) const override {
    for_each_row_piece(machine_, resize_.output, [&](int64_t row, Piece piece) {
      const RowIndex at = row_index(resize_.output, row);
      const auto nearest = [&](int axis, int64_t index) {
        return resize_.nearest(axis, static_cast<int>(index));
      };
      std::byte* from = resize_.x.row(nearest(1, at.i1), nearest(2, at.i2), nearest(3, at.i3));
      PieceBuffer buffer;
      result_.write(x_.read(from, piece, buffer.data()), row_at(resize_.output, at), piece);
    });
    return true;
  }

 private:
  Machine machine_;
  formulas::Resize resize_;
  RowAccess x_;
  RowAccess result_;
};

}  // namespace

std::unique_ptr<Kernel> make_formula(const Machine& machine, const Call& call) {
  if (call.op == Op::resize && call.parameters.as<ResizeParameters>().filter == Filter::nearest &&
      call.inputs[0].columns() == call.output.columns()) {
    return std::make_unique<NearestRows>(machine, call);
  }
  std::unique_ptr<Kernel> kernel;
  formulas::visit_formula(call, [&]<typename Formula>(const Formula& formula) {
    kernel = std::make_unique<EachElement<Formula>>(machine, formula);
  });
  return kernel;
}

}  // namespace outboard::cpu
