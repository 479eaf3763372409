// A thread for each element of the result, in an order that keeps a team's accesses together.
#include <tuple>

#include "device/gpu/kernels/divisor.cuh"
#include "device/gpu/kernels/formulas.h"
#include "device/shared/formulas.h"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 256;

// An element's number has a digit for each dimension, in the order of the result's strides. If
// the input lies the other way round, a strip of its lowest bits keeps whole sectors of the result
// together, and the first two digits change places.
struct Traversal {
  static constexpr int kStripBits = 3;

  int64_t elements;
  std::array<Divisor, kRank - 1> radices;
  std::array<int, kRank> digit_of;  // For each dimension.
  int strip_bits;                   // They belong to digit 1.

  OUTBOARD_DEVICE formulas::Index index_of(int64_t element) const {
    int64_t rest = element >> strip_bits;
    const int strip = static_cast<int>(element) & ((1 << strip_bits) - 1);
    const int first = radices[0].split(rest);
    const int second = radices[1].split(rest) << strip_bits | strip;
    const int third = radices[2].split(rest);
    formulas::Index at;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) {
      const int digit = digit_of[axis];
      at[axis] =
          digit < 2 ? (digit == 0 ? first : second) : (digit == 2 ? third : static_cast<int>(rest));
    }
    return at;
  }
};

Traversal traversal_of(const Layout& input, const Layout& output) {
  std::array axes{0, 1, 2, 3};
  std::ranges::sort(axes, {}, [&](int axis) {
    return std::tuple(output.shape[axis] == 1, output.strides[axis], axis);
  });
  Traversal traversal{output.elements()};
  Shape shape = output.shape;
  if (input.shape[axes[1]] > 1 && input.strides[axes[1]] < input.strides[axes[0]] &&
      shape[axes[0]] % (1 << Traversal::kStripBits) == 0) {
    traversal.strip_bits = Traversal::kStripBits;
    shape[axes[0]] >>= Traversal::kStripBits;
    std::swap(axes[0], axes[1]);
  }
  for (int digit = 0; digit < kRank; ++digit) {
    traversal.digit_of[axes[digit]] = digit;
    if (digit < kRank - 1) traversal.radices[digit] = Divisor::of(shape[axes[digit]]);
  }
  return traversal;
}

template <typename Formula>
struct EachElement {
  Formula formula;
  Traversal traversal;
};

template <typename Formula>
__global__ void __launch_bounds__(kThreads)
    each_element(OUTBOARD_ARGUMENTS EachElement<Formula> args, Context context) {
  begin_kernel(context);
  for (int64_t element = grid_thread(); element < args.traversal.elements;
       element += grid_threads()) {
    if (!args.formula.write(args.traversal.index_of(element))) *context.index_fault = 1;
  }
}

}  // namespace

bool add_formula(Launches& launches, const Call& call) {
  return formulas::visit_formula(call, [&]<typename Formula>(const Formula& formula) {
    launches.add(op_info(call.op).name.data(), each_element<Formula>,
                 strided_geometry(call.output.elements(), kThreads, kThreads),
                 EachElement<Formula>{formula, traversal_of(formula.x, formula.output)});
  });
}

}  // namespace outboard::gpu
