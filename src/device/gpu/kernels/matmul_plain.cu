#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/matmul_plain.h"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kFewRows = 4;

// A team for each element of the output.
__global__ void __launch_bounds__(kThreads)
    product_by_rows(OUTBOARD_ARGUMENTS PlainProduct product, Context context) {
  begin_kernel(context);
  const Tensor& output = product.output;
  for (int64_t element = grid_thread() / kTeamWidth; element < output.elements();
       element += grid_threads() / kTeamWidth) {
    // Rows of x vary fastest, so that neighbouring teams share their weights.
    const auto n = static_cast<int>(element / output.rows());
    const RowIndex at = split_row(output.shape, static_cast<int>(element - n * output.rows()));
    const std::byte* weights =
        shared_matrix(product.weights, product.x, at.i2, at.i3) + n * product.weights.strides[1];
    const std::byte* x = row_at(product.x, at);
    float sum = 0;
    for (int k = team_lane() * 8; k < product.x.columns(); k += kTeamWidth * 8) {
      const Octet left = read_octet(product.weights, weights, k);
      const Octet right = read_octet(product.x, x, k);
#pragma unroll
      for (int i = 0; i < 8; ++i) sum = fmaf(left.values[i], right.values[i], sum);
    }
    sum = reduce_lanes<kTeamWidth>(sum, Sum{});
    if (team_lane() == 0) write(output, row_at(output, at), n, sum);
  }
}

constexpr int kTile = 64;
constexpr int kDepth = 32;

// A block for each 64 x 64 tile of the output, and 4 x 4 of it for each thread.
__global__ void __launch_bounds__(kThreads)
    product_by_tiles(OUTBOARD_ARGUMENTS PlainProduct product, Context context) {
  __shared__ __align__(16) float weight_tile[kDepth][kTile + 4];
  __shared__ __align__(16) float x_tile[kDepth][kTile + 4];
  begin_kernel(context);
  const Tensor& output = product.output;
  const auto columns = static_cast<int>(output.shape[0]);
  const auto rows = static_cast<int>(output.shape[1]);
  const int column_tiles = divide_up(columns, kTile);
  const int first_n = static_cast<int>(blockIdx.x % column_tiles) * kTile;
  const RowIndex tile = split_row({1, divide_up(rows, kTile), output.shape[2], output.shape[3]},
                                  static_cast<int>(blockIdx.x / column_tiles));
  const int first_m = tile.i1 * kTile;

  const int loaded_row = static_cast<int>(threadIdx.x) / 4;
  const int loaded_k = static_cast<int>(threadIdx.x) % 4 * 8;
  const std::byte* weights = shared_matrix(product.weights, product.x, tile.i2, tile.i3) +
                             min(first_n + loaded_row, columns - 1) * product.weights.strides[1];
  const std::byte* x = product.x.row(min(first_m + loaded_row, rows - 1), tile.i2, tile.i3);
  const int own_n = static_cast<int>(threadIdx.x) % 16 * 4;
  const int own_m = static_cast<int>(threadIdx.x) / 16 * 4;

  float sums[4][4] = {};
  for (int first_k = 0; first_k < product.x.columns(); first_k += kDepth) {
    const Octet left = read_octet(product.weights, weights, first_k + loaded_k);
    const Octet right = read_octet(product.x, x, first_k + loaded_k);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      weight_tile[loaded_k + i][loaded_row] = left.values[i];
      x_tile[loaded_k + i][loaded_row] = right.values[i];
    }
    __syncthreads();
#pragma unroll 8
    for (int k = 0; k < kDepth; ++k) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        sums[i / 4][i % 4] =
            fmaf(x_tile[k][own_m + i / 4], weight_tile[k][own_n + i % 4], sums[i / 4][i % 4]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int m = first_m + own_m + i / 4;
    const int n = first_n + own_n + i % 4;
    if (m < rows && n < columns)
      store(output.row(m, tile.i2, tile.i3) + n * output.strides[0], sums[i / 4][i % 4]);
  }
}

}  // namespace

void add_plain_product(Launches& launches, const PlainProduct& product) {
  const Shape& shape = product.output.shape;
  if (shape[1] <= kFewRows) {
    launches.add("matmul_rows", product_by_rows,
                 strided_geometry(product.output.elements(), kThreads / kTeamWidth, kThreads),
                 product);
    return;
  }
  const int64_t tiles =
      divide_up(shape[0], kTile) * divide_up(shape[1], kTile) * shape[2] * shape[3];
  launches.add("matmul_tiles", product_by_tiles, {tiles, kThreads}, product);
}

}  // namespace outboard::gpu
