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

}  // namespace

std::unique_ptr<Kernel> make_formula(const Machine& machine, const Call& call) {
  std::unique_ptr<Kernel> kernel;
  formulas::visit_formula(call, [&]<typename Formula>(const Formula& formula) {
    kernel = std::make_unique<EachElement<Formula>>(machine, formula);
  });
  return kernel;
}

}  // namespace outboard::cpu
