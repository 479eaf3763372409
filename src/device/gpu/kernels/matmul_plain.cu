#include "device/gpu/kernels/experts.cuh"
#include "device/gpu/kernels/matmul_plain.h"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kFewRows = 4;

// Null for a row without an expert.
OUTBOARD_DEVICE const std::byte* expert_matrix(const Tensor& weights, int expert) {
  return expert < 0 ? nullptr : weights.row(0, expert, 0);
}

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
    const ExpertChoice& choice = product.choice;
    const std::byte* matrix =
        choice ? expert_matrix(product.weights,
                               bounded(choice, *id_address(choice.ids, at.i1, at.i2), context))
               : shared_matrix(product.weights, product.x, at.i2, at.i3);
    const std::byte* x = repeated_row(product.x, at);
    const int depth = matrix != nullptr ? static_cast<int>(product.x.columns()) : 0;
    float sum = 0;
    for (int k = team_lane() * 8; k < depth; k += kTeamWidth * 8) {
      const Octet left = read_octet(product.weights, matrix + n * product.weights.strides[1], k);
      const Octet right = read_octet(product.x, x, k);
#pragma unroll
      for (int i = 0; i < 8; ++i) sum = fmaf(left.values[i], right.values[i], sum);
    }
    sum = reduce_lanes<kTeamWidth>(sum, Sum{});
    if (team_lane() == 0) write(output, row_at(output, at), n, sum);
  }
}

// With more threads, finding the rows takes longer than reading them.
constexpr int kFloatThreads = 128;

bool has_long_float_rows(const Tensor& tensor) {
  return tensor.type == Type::f32 && tensor.columns() >= 8 * kFloatThreads &&
         tensor.columns() % 4 == 0 && tensor.has_aligned_rows(16);
}

// A block for each element of the output.
__global__ void __launch_bounds__(kFloatThreads)
    product_of_floats(OUTBOARD_ARGUMENTS PlainProduct product, Context context) {
  constexpr int kBatch = 8;
  // Through shared memory, since the cache that is left beside it holds too few loads in flight.
  __shared__ float4 staged[kBatch][kFloatThreads];
  begin_kernel(context);
  const Tensor& output = product.output;
  auto n = static_cast<int>(blockIdx.x);
  RowIndex at{};
  const std::byte* matrix = product.weights.data;
  if (const auto rows = static_cast<int>(output.rows()); rows > 1) {
    at = split_row(output.shape, n % rows);
    n /= rows;
    matrix = shared_matrix(product.weights, product.x, at.i2, at.i3);
  }
  const auto* weights = reinterpret_cast<const float4*>(matrix + n * product.weights.strides[1]);
  const auto* x = reinterpret_cast<const float4*>(row_at(product.x, at));
  const auto count = static_cast<int>(product.x.columns() / 4);
  float sum = 0;
  for (auto first = static_cast<int>(threadIdx.x); first < count; first += kBatch * kFloatThreads) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      copy_async_once(&staged[i][threadIdx.x], weights + min(first + i * kFloatThreads, count - 1));
    commit_copies();
    wait_for_copies<0>();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const float4 own = staged[i][threadIdx.x];
      const float4 four = x[min(first + i * kFloatThreads, count - 1)];
      const float part = own.x * four.x + own.y * four.y + own.z * four.z + own.w * four.w;
      sum += first + i * kFloatThreads < count ? part : 0;
    }
  }
  sum = reduce_block(sum, Sum{}, 0.0F);
  if (threadIdx.x == 0) write(output, row_at(output, at), n, sum);
}

constexpr int kTile = 64;
constexpr int kDepth = 32;
constexpr int kMaxSplits = 16;

struct TileArguments {
  PlainProduct product;
  SortedRows sorted;
  int splits;  // Of the sum, when there are too few tiles to keep the GPU busy.
  uint64_t partial_sums_offset;
};

// The rows of the output in one tile, and their weights.
struct TileRows {
  const std::byte* matrix;
  RowIndex first;  // If rows are sorted, i1 is a place.
  int count;

  OUTBOARD_DEVICE TileRows(const TileArguments& args, int index, const Context& context) {
    const PlainProduct& product = args.product;
    if (args.sorted) {
      const ExpertTile tile = tile_at(args.sorted, index, context);
      matrix = expert_matrix(product.weights, tile.expert);
      first = {tile.first, 0, 0};
      count = tile.rows;
      return;
    }
    const Shape& shape = product.output.shape;
    first = split_row({1, divide_up(shape[1], kTile), shape[2], shape[3]}, index);
    first.i1 *= kTile;
    matrix = shared_matrix(product.weights, product.x, first.i2, first.i3);
    count = min(static_cast<int>(shape[1]) - first.i1, kTile);
  }

  OUTBOARD_DEVICE RowIndex at(const TileArguments& args, int row, const Context& context) const {
    if (!args.sorted) return {first.i1 + row, first.i2, first.i3};
    return split_row(args.product.output.shape, row_at_place(args.sorted, first.i1 + row, context));
  }
};

// True in the block that finishes its tile last, which leaves with all splits added in order.
OUTBOARD_DEVICE bool gather_splits(const TileArguments& args, int tile, int split,
                                   float (&sums)[4][4], const Context& context) {
  __shared__ bool last;
  auto* partial = reinterpret_cast<float4*>(context.work + args.partial_sums_offset) +
                  tile * args.splits * 4 * kThreads + threadIdx.x;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    partial[(split * 4 + i) * kThreads] = {sums[i][0], sums[i][1], sums[i][2], sums[i][3]};
  __syncthreads();
  if (threadIdx.x == 0) last = arrive_last(&context.counters[tile], args.splits);
  __syncthreads();
  if (!last) return false;
#pragma unroll
  for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] = 0;
#pragma unroll 4
  for (int other = 0; other < args.splits; ++other) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float4 part = load_from_peer(partial + (other * 4 + i) * kThreads);
      sums[i][0] += part.x;
      sums[i][1] += part.y;
      sums[i][2] += part.z;
      sums[i][3] += part.w;
    }
  }
  return true;
}

// A block for each 64 x 64 tile of the output, and 4 x 4 of it for each thread.
__global__ void __launch_bounds__(kThreads)
    product_by_tiles(OUTBOARD_ARGUMENTS TileArguments args, Context context) {
  __shared__ __align__(16) float weight_tile[kDepth][kTile + 4];
  __shared__ __align__(16) float x_tile[kDepth][kTile + 4];
  begin_kernel(context);
  const PlainProduct& product = args.product;
  const Tensor& output = product.output;
  const auto columns = static_cast<int>(output.shape[0]);
  const int column_tiles = divide_up(columns, kTile);
  const auto tile = static_cast<int>(blockIdx.x / args.splits);
  const auto split = static_cast<int>(blockIdx.x % args.splits);
  const int first_n = tile % column_tiles * kTile;
  const TileRows rows(args, tile / column_tiles, context);
  if (rows.count == 0) return;

  const int loaded_row = static_cast<int>(threadIdx.x) / 4;
  const int loaded_k = static_cast<int>(threadIdx.x) % 4 * 8;
  const std::byte* weights =
      rows.matrix + min(first_n + loaded_row, columns - 1) * product.weights.strides[1];
  const std::byte* x =
      repeated_row(product.x, rows.at(args, min(loaded_row, rows.count - 1), context));
  const int own_n = static_cast<int>(threadIdx.x) % 16 * 4;
  const int own_m = static_cast<int>(threadIdx.x) / 16 * 4;
  const int64_t depth = rows.matrix != nullptr ? product.x.columns() : 0;

  float sums[4][4] = {};
  // The first turn only loads: each step's loads are in flight during the one before.
  Octet left{};
  Octet right{};
  const int step = args.splits * kDepth;
  for (int first_k = split * kDepth; first_k < depth + step; first_k += step) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      weight_tile[loaded_k + i][loaded_row] = left.values[i];
      x_tile[loaded_k + i][loaded_row] = right.values[i];
    }
    __syncthreads();
    if (first_k < depth) {
      left = read_octet(product.weights, weights, first_k + loaded_k);
      right = read_octet(product.x, x, first_k + loaded_k);
    }
    if (first_k < step) continue;
#pragma unroll 8
    for (int k = 0; k < kDepth; ++k) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        sums[i / 4][i % 4] =
            fmaf(x_tile[k][own_m + i / 4], weight_tile[k][own_n + i % 4], sums[i / 4][i % 4]);
      }
    }
  }
  if (args.splits > 1 && !gather_splits(args, tile, split, sums, context)) return;
#pragma unroll
  for (int m = 0; m < 4; ++m) {
    if (own_m + m >= rows.count) break;
    std::byte* row = row_at(output, rows.at(args, own_m + m, context));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int n = first_n + own_n + i;
      if (n < columns) write(output, row, n, sums[m][i]);
    }
  }
}

}  // namespace

void add_plain_product(Launches& launches, const PlainProduct& product) {
  const Shape& shape = product.output.shape;
  const ExpertChoice& choice = product.choice;
  const int64_t rows_per_matrix = choice ? choice.rows() / choice.experts : shape[1];
  if (!choice && shape[1] <= kFewRows && product.output.elements() <= INT32_MAX &&
      has_long_float_rows(product.weights) && has_long_float_rows(product.x)) {
    launches.add("matmul_floats", product_of_floats, {product.output.elements(), kFloatThreads},
                 product);
    return;
  }
  // A team sums up to 256 columns in one trip to memory, so a few tiles would only be slower.
  const bool is_one_trip =
      product.x.columns() <= kTeamWidth * 8 &&
      product.output.elements() <= int64_t{32} * launches.capabilities().multiprocessors;
  if (rows_per_matrix <= kFewRows || (!choice && is_one_trip) || choice.experts > kMaxExperts) {
    launches.add("matmul_rows", product_by_rows,
                 strided_geometry(product.output.elements(), kThreads / kTeamWidth, kThreads),
                 product);
    return;
  }
  TileArguments args{product};
  if (choice) args.sorted = add_row_sort(launches, choice, kTile);
  const int64_t tiles =
      divide_up(shape[0], kTile) *
      (choice ? args.sorted.tile_count : divide_up(shape[1], kTile) * shape[2] * shape[3]);
  const int64_t wanted = std::min(2 * launches.capabilities().multiprocessors / tiles,
                                  product.x.columns() / (4 * kDepth));
  args.splits = static_cast<int>(std::clamp<int64_t>(wanted, 1, kMaxSplits));
  if (args.splits > 1)
    args.partial_sums_offset =
        launches.take_work(sizeof(float) * kTile * kTile * tiles * args.splits);
  launches.add("matmul_tiles", product_by_tiles, {tiles * args.splits, kThreads}, args);
}

}  // namespace outboard::gpu
