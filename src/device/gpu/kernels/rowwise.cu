#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/rowwise.h"
#include "device/gpu/kernels/rowwise_stream.cuh"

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

constexpr int kKeptQuads = 2;

// For short, aligned rows of f32, which stay in registers: one trip to memory, where norm_rows
// makes several. Between two products of one token, that is all the time that a norm takes.
__global__ void __launch_bounds__(1024)
    norm_kept_rows(OUTBOARD_ARGUMENTS Norm norm, Context context) {
  release_next_kernel();
  if (blockIdx.x >= norm.input.rows()) return await_inputs(context);
  const RowIndex at = split_row(norm.input.shape, static_cast<int>(blockIdx.x));
  const auto columns = static_cast<int>(norm.input.columns());
  const std::byte* rows[] = {row_at(norm.input, at),
                             norm.weight ? repeated_row(norm.weight, at) : nullptr,
                             norm.bias ? repeated_row(norm.bias, at) : nullptr};
  std::byte* output = row_at(norm.output, at);
  if (rows[1] != nullptr && blockIdx.x == 0 && threadIdx.x == 0)
    prefetch_to_l2(rows[1], columns * 4);
  const auto column_of = [](int i) { return static_cast<int>(i * blockDim.x + threadIdx.x) * 4; };
  await_inputs(context);

  struct alignas(16) Quad {
    float at[4];
  };
  Quad kept[3][kKeptQuads] = {};
#pragma unroll
  for (int i = 0; i < 3 * kKeptQuads; ++i) {
    if (rows[i % 3] != nullptr && column_of(i / 3) < columns)
      kept[i % 3][i / 3] = load<Quad>(rows[i % 3] + column_of(i / 3) * sizeof(float));
  }
  auto& [x, weight, bias] = kept;
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 4 * kKeptQuads; ++i) {
      if (column_of(i / 4) < columns) sum += term(kept[0][i / 4].at[i % 4]);
    }
    return reduce_block(sum, Sum{}, 0.0F) / static_cast<float>(columns);
  };
  const float mean = norm.centred ? mean_of([](float value) { return value; }) : 0;
  const float factor =
      rsqrtf(mean_of([&](float value) { return (value - mean) * (value - mean); }) + norm.epsilon);
#pragma unroll
  for (int i = 0; i < kKeptQuads; ++i) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      float& value = x[i].at[j];
      value = (value - mean) * factor;
      if (norm.weight) value *= weight[i].at[j];
      if (norm.bias) value += bias[i].at[j];
    }
    if (column_of(i) < columns) store(output + column_of(i) * sizeof(float), x[i]);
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

__global__ void __launch_bounds__(stream::kMostRowThreads)
    rows_stream(OUTBOARD_ARGUMENTS stream::RowWork work, Context context) {
  begin_kernel(context);
  stream::run_rows(in_place(work));
}

Geometry block_per_row(const Layout& layout) {
  const int64_t threads = round_up(divide_up(layout.columns(), 4), kTeamWidth);
  return {layout.rows(), static_cast<int>(std::min<int64_t>(threads, 1024))};
}

}  // namespace

void add_norm(Launches& launches, const Norm& norm) {
  using enum stream::RowWork::Kind;
  if (const auto work = stream::row_work(norm.centred ? layer_norm : rms_norm, norm.epsilon,
                                         {norm.input, norm.weight, norm.bias, norm.output})) {
    return launches.add("norm_stream", rows_stream, work->geometry(), *work);
  }
  const int64_t columns = norm.input.columns();
  const int64_t threads = round_up<int64_t>(divide_up(columns, 4 * kKeptQuads), kTeamWidth);
  const auto is_kept = [&](const Tensor& tensor) {
    return !tensor || (has_float4_rows(tensor) && tensor.columns() == columns);
  };
  if (threads > 1024 ||
      !std::ranges::all_of(std::array{norm.input, norm.weight, norm.bias, norm.output}, is_kept)) {
    launches.add("norm", norm_rows, block_per_row(norm.input), norm);
    return;
  }
  Geometry geometry{norm.input.rows(), static_cast<int>(threads)};
  if (geometry.blocks == 1) {
    constexpr int kReductionBytes = 256;  // Of shared memory, which count towards the half.
    geometry = in_half_of_each(launches.capabilities(), geometry);
    geometry.shared_bytes = std::max(geometry.shared_bytes - kReductionBytes, 0);
  }
  launches.add("norm", norm_kept_rows, geometry, norm);
}

void add_softmax(Launches& launches, const Softmax& softmax) {
  const auto& [parameters, mask, sinks] = softmax.scoring;
  const auto work = stream::row_work(stream::RowWork::Kind::softmax, parameters.scale,
                                     {softmax.input, {}, {}, softmax.output});
  if (work && !mask && sinks == nullptr && parameters.soft_cap == 0 &&
      parameters.visible == Visible::all) {
    return launches.add("softmax_stream", rows_stream, work->geometry(), *work);
  }
  launches.add("softmax", softmax_rows, block_per_row(softmax.input), softmax);
}

}  // namespace outboard::gpu
