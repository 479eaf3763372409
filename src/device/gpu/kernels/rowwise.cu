#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/rowwise.h"
#include "device/gpu/kernels/scoring.cuh"

namespace outboard::gpu {
namespace {

// Each pass reads the row again, from cache. A thread writes only columns that no other reads, so
// both kernels work in place.

__global__ void __launch_bounds__(1024) norm_rows(OUTBOARD_ARGUMENTS Norm norm, Context context) {
  begin_kernel(context);
  const RowIndex at = split_row(norm.input.shape, static_cast<int>(blockIdx.x));
  const std::byte* x = row_at(norm.input, at);
  const auto columns = static_cast<int>(norm.input.columns());
  float mean = 0;
  if (norm.centred) {
    for (int i = threadIdx.x; i < columns; i += blockDim.x) mean += read(norm.input, x, i);
    mean = reduce_block(mean, Sum{}, 0.0F) / static_cast<float>(columns);
  }
  float squares = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < columns; i += blockDim.x) {
    const float deviation = read(norm.input, x, i) - mean;
    squares = fmaf(deviation, deviation, squares);
  }
  const float factor =
      rsqrtf(reduce_block(squares, Sum{}, 0.0F) / static_cast<float>(columns) + norm.epsilon);
  const std::byte* weight = norm.weight ? repeated_row(norm.weight, at) : nullptr;
  const std::byte* bias = norm.bias ? repeated_row(norm.bias, at) : nullptr;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) {
    float value = (read(norm.input, x, i) - mean) * factor;
    if (weight != nullptr) value *= read(norm.weight, weight, wrap(i, norm.weight.columns()));
    if (bias != nullptr) value += read(norm.bias, bias, wrap(i, norm.bias.columns()));
    write(norm.output, row_at(norm.output, at), i, value);
  }
}

__global__ void __launch_bounds__(1024)
    softmax_rows(OUTBOARD_ARGUMENTS Softmax softmax, Context context) {
  begin_kernel(context);
  const Tensor& input = softmax.input;
  const RowIndex at = split_row(input.shape, static_cast<int>(blockIdx.x));
  const RowScorer scorer(softmax.scoring, at, static_cast<int>(input.shape[2]));
  const auto score = [&, x = row_at(input, at)](int i) {
    return scorer.score(read(input, x, i), scorer.mask(i));
  };
  const auto columns = static_cast<int>(input.columns());
  const float sink = sink_of(softmax.scoring, at.i2);
  float peak = sink;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) peak = fmaxf(peak, score(i));
  peak = reduce_block(peak, Max{}, -kInfinity);
  float total = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) total += relative_weight(score(i), peak);
  const float factor =
      inverse_total(reduce_block(total, Sum{}, 0.0F) + relative_weight(sink, peak));
  for (int i = threadIdx.x; i < columns; i += blockDim.x) {
    write(softmax.output, row_at(softmax.output, at), i, relative_weight(score(i), peak) * factor);
  }
}

Geometry block_per_row(const Layout& layout) {
  const int64_t threads = round_up(divide_up(layout.columns(), 4), kTeamWidth);
  return {layout.rows(), static_cast<int>(std::min<int64_t>(threads, 1024))};
}

}  // namespace

void add_norm(Launches& launches, const Norm& norm) {
  launches.add("norm", norm_rows, block_per_row(norm.input), norm);
}

void add_softmax(Launches& launches, const Softmax& softmax) {
  launches.add("softmax", softmax_rows, block_per_row(softmax.input), softmax);
}

}  // namespace outboard::gpu
