// For few tokens or wide heads, a block for each query. Cells come a block's worth at a time: first
// a thread scores each, then threads add up the values, eight columns each, in as many slices of
// the cells as there is room for.
#include "device/gpu/kernels/attention_plain_tiles.cuh"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 256;

OUTBOARD_DEVICE float dot_with_key(const float* query, const Tensor& k, const std::byte* key) {
  float sum = 0;
  for (int column = 0; column < k.columns(); column += 8) {
    const Octet octet = read_octet(k, key, column);
#pragma unroll
    for (int i = 0; i < 8; ++i) sum = fmaf(query[column + i], octet.values[i], sum);
  }
  return sum;
}

__global__ void __launch_bounds__(kThreads)
    plain_attention(OUTBOARD_ARGUMENTS Attention attention, Context context) {
  __shared__ float query[kMaxHeadSize];
  __shared__ float weights[kThreads];
  __shared__ float slice_sums[kThreads * 8];
  begin_kernel(context);
  const Tensor& q = attention.q;
  const Tensor& v = attention.v;
  const int thread = static_cast<int>(threadIdx.x);
  const RowIndex at = split_row(q.shape, static_cast<int>(blockIdx.x));
  const std::byte* keys = shared_matrix(attention.k, q, at.i2, at.i3);
  const std::byte* values = shared_matrix(v, q, at.i2, at.i3);
  const RowScorer scorer(attention.scoring, at, static_cast<int>(q.shape[2]));
  for (int i = thread; i < round_up(q.columns(), 8); i += kThreads) {
    query[i] = i < q.columns() ? read(q, row_at(q, at), i) : 0;
  }
  __syncthreads();

  const auto cells = static_cast<int>(v.shape[1]);
  const auto octets = static_cast<int>(divide_up(v.columns(), 8));
  const int slices = kThreads / octets;
  const int slice = thread / octets;
  float peak = sink_of(attention.scoring, at.i2);
  float total = thread == 0 ? relative_weight(peak, peak) : 0;
  float sums[8] = {};
  for (int first = 0; first < cells; first += kThreads) {
    const int cell = first + thread;
    float score = cell < cells ? scorer.mask(cell) : -kInfinity;
    if (score != -kInfinity) {
      score = scorer.score(dot_with_key(query, attention.k, keys + cell * attention.k.strides[1]),
                           score);
    }
    const float new_peak = fmaxf(peak, reduce_block(score, Max{}, -kInfinity));
    const float decay = relative_weight(peak, new_peak);
    peak = new_peak;
    weights[thread] = relative_weight(score, peak);
    total = fmaf(total, decay, weights[thread]);
    __syncthreads();
#pragma unroll
    for (float& sum : sums) sum *= decay;
    for (int i = slice; slice < slices && i < kThreads; i += slices) {
      if (weights[i] == 0) continue;
      const Octet value = read_octet(v, values + (first + i) * v.strides[1], thread % octets * 8);
#pragma unroll
      for (int j = 0; j < 8; ++j) sums[j] = fmaf(weights[i], value.values[j], sums[j]);
    }
  }
#pragma unroll
  for (int j = 0; j < 8; ++j) slice_sums[thread * 8 + j] = sums[j];
  const float factor = inverse_total(reduce_block(total, Sum{}, 0.0F));
  for (int column = thread; column < v.columns(); column += kThreads) {
    float sum = 0;
    for (int i = 0; i < slices; ++i) sum += slice_sums[i * octets * 8 + column];
    write(attention.output, attention.output.row(at.i2, at.i1, at.i3), column, sum * factor);
  }
}

__global__ void OUTBOARD_BOUNDS(plain_tiles::kThreads, 2)
    tiled_plain_attention(OUTBOARD_ARGUMENTS Attention attention, Context context) {
  begin_kernel(context);
  plain_tiles::attend(in_place(attention));
}

}  // namespace

void add_plain_attention(Launches& launches, const Attention& attention) {
  const Shape& q = attention.q.shape;
  if (2 * q[1] >= plain_tiles::kTokens &&
      std::max(q[0], attention.v.columns()) <= plain_tiles::kMaxColumns) {
    launches.add("attention_tiles", tiled_plain_attention,
                 {divide_up(q[1], plain_tiles::kTokens) * q[2] * q[3], plain_tiles::kThreads,
                  sizeof(plain_tiles::Shared)},
                 attention);
    return;
  }
  launches.add("attention_plain", plain_attention, {attention.q.rows(), kThreads}, attention);
}

}  // namespace outboard::gpu
