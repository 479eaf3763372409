#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/elementwise.h"
#include "graph/scalar_math.h"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 256;

// A width of 4 is for dense, aligned rows of f32.
template <int kWidth>
struct alignas(4 * kWidth) Values {
  float at[kWidth];
};

template <int kWidth>
OUTBOARD_DEVICE Values<kWidth> read_values(const Tensor& tensor, RowIndex row, int column) {
  const std::byte* first =
      repeated_row(tensor, row) + wrap(column, tensor.columns()) * tensor.strides[0];
  if constexpr (kWidth == 1) {
    return {load_float(tensor.type, first)};
  } else {
    return load<Values<kWidth>>(first);
  }
}

OUTBOARD_DEVICE float apply(const ElementwiseChain::Instruction& instruction, float x, float y) {
  const std::array<float, 3>& constants = instruction.constants;
  switch (instruction.op) {
    case Op::add: return x + y;
    case Op::subtract: return x - y;
    case Op::multiply: return x * y;
    case Op::divide: return x / y;
    case Op::maximum: return fmaxf(x, y);
    case Op::minimum: return fminf(x, y);
    case Op::maximum_or_nan: return maximum_or_nan(x, y);
    case Op::minimum_or_nan: return minimum_or_nan(x, y);
    case Op::power: return powf(x, y);
    case Op::scale: return fmaf(x, constants[0], constants[1]);
    case Op::clamp: return fmaxf(fminf(x, constants[1]), constants[0]);
    case Op::gated_clamped: return clamped_gate({constants[0], constants[1], constants[2]}, x, y);
    default: return evaluate(instruction.function, x) * (instruction.op == Op::gated ? y : 1);
  }
}

template <int kWidth>
__global__ void __launch_bounds__(kThreads)
    elementwise(OUTBOARD_ARGUMENTS ElementwiseChain chain, Context context) {
  begin_kernel(context);
  const Tensor& output = chain.output;
  for (int64_t element = grid_thread() * kWidth; element < output.elements();
       element += grid_threads() * kWidth) {
    const auto row_number = static_cast<int>(element / output.columns());
    const auto column = static_cast<int>(element - row_number * output.columns());
    const RowIndex row = split_row(output.shape, row_number);
    Values<kWidth> running = read_values<kWidth>(chain.input, row, column);
    for (int step = 0; step < chain.length; ++step) {
      const ElementwiseChain::Instruction& instruction = chain.instructions[step];
      Values<kWidth> operand{};
      if (instruction.operand) operand = read_values<kWidth>(instruction.operand, row, column);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        const bool swapped = instruction.operand_first;
        running.at[i] = apply(instruction, swapped ? operand.at[i] : running.at[i],
                              swapped ? running.at[i] : operand.at[i]);
      }
    }
    if constexpr (kWidth == 1) {
      write(output, row_at(output, row), column, running.at[0]);
    } else {
      store(row_at(output, row) + column * sizeof(float), running);
    }
  }
}

}  // namespace

void add_elementwise(Launches& launches, const ElementwiseChain& chain) {
  bool wide = has_float4_rows(chain.input) && has_float4_rows(chain.output);
  for (int step = 0; step < chain.length; ++step) {
    const Tensor& operand = chain.instructions[step].operand;
    wide = wide && (!operand || has_float4_rows(operand));
  }
  launches.add("elementwise", wide ? elementwise<4> : elementwise<1>,
               strided_geometry(chain.output.elements(), kThreads * (wide ? 4 : 1), kThreads),
               chain);
}

}  // namespace outboard::gpu
