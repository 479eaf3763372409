#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/elementwise_stream.cuh"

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
        running.at[i] = apply_operation(instruction.op, instruction.function, instruction.constants,
                                        swapped ? operand.at[i] : running.at[i],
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

__global__ void OUTBOARD_BOUNDS(stream::kThreads, 4)
    elementwise_stream(OUTBOARD_ARGUMENTS stream::Chain chain, Context context) {
  begin_kernel(context);
  stream::run_chain(in_place(chain));
}

template <typename Chain, typename Visitor>
void for_each_tensor(Chain& chain, const Visitor& visit) {
  visit(chain.input);
  visit(chain.output);
  for (int step = 0; step < chain.length; ++step) {
    if (chain.instructions[step].operand) visit(chain.instructions[step].operand);
  }
}

bool has_float4_tensors(const ElementwiseChain& chain) {
  bool all = true;
  for_each_tensor(chain, [&](const Tensor& tensor) { all = all && has_float4_rows(tensor); });
  return all;
}

void add_strided(Launches& launches, const ElementwiseChain& chain) {
  const bool wide = has_float4_tensors(chain);
  launches.add("elementwise", wide ? elementwise<4> : elementwise<1>,
               strided_geometry(chain.output.elements(), kThreads * (wide ? 4 : 1), kThreads),
               chain);
}

// The elements after the last whole quad of a stream. Each tensor then has all elements, or one.
ElementwiseChain rest_of(ElementwiseChain chain) {
  for_each_tensor(chain, [](Tensor& tensor) {
    const int64_t count = tensor.elements();
    tensor = {Layout::dense(tensor.type, {count % 4, 1, 1, 1}),
              tensor.data + count / 4 * quad_bytes(tensor.type)};
  });
  return chain;
}

}  // namespace

void add_elementwise(Launches& launches, const ElementwiseChain& chain) {
  const bool narrow = chain.input.type != Type::f32 || chain.output.type != Type::f32;
  const std::optional<stream::Chain> streamed =
      narrow || is_large(chain.output) ? stream::chain_of(chain) : std::nullopt;
  if (!streamed) return add_strided(launches, chain);
  launches.add("elementwise_stream", elementwise_stream,
               {.blocks = divide_up<int64_t>(streamed->quads, stream::kThreads * stream::kQuads),
                .threads = stream::kThreads},
               *streamed);
  if (chain.output.elements() % 4 != 0) add_strided(launches, rest_of(chain));
}

}  // namespace outboard::gpu
