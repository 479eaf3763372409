#include "device/gpu/kernels/matmul_bytes.h"
#include "device/gpu/kernels/platform.cuh"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kPiece = 16;  // Bytes.

// The matrix that a block works on, and its tile there.
struct Place {
  int across;
  int down;
  int i2;
  int i3;

  OUTBOARD_DEVICE Place(const Shape& shape, int tile_columns, int tile_rows) {
    const int wide = divide_up(static_cast<int>(shape[0]), tile_columns);
    const int high = divide_up(static_cast<int>(shape[1]), tile_rows);
    const auto block = static_cast<int>(blockIdx.x);
    across = block % wide * tile_columns;
    down = block / wide % high * tile_rows;
    i2 = block / wide / high % static_cast<int>(shape[2]);
    i3 = block / wide / high / static_cast<int>(shape[2]);
  }
};

Geometry block_per_tile(const Shape& shape, int tile_columns, int tile_rows) {
  return {divide_up(shape[0], tile_columns) * divide_up(shape[1], tile_rows) * shape[2] * shape[3],
          kThreads};
}

struct Gathering {
  Tensor from;
  Stored to;
  bool in_words;  // Four rows lie side by side, and aligned.
};

constexpr int kGatheredColumns = 4 * kPiece;
constexpr int kGatheredRows = kThreads;

// A thread has a piece of four rows. A team reads and writes whole sectors of a transposed matrix.
__global__ void __launch_bounds__(kThreads)
    gather_bytes(OUTBOARD_ARGUMENTS Gathering args, Context context) {
  begin_kernel(context);
  const Tensor& from = args.from;
  const Place place(args.to.shape, kGatheredColumns, kGatheredRows);
  const int column = place.across + static_cast<int>(threadIdx.x) % 4 * kPiece;
  const int row = place.down + static_cast<int>(threadIdx.x) / 4 * 4;
  if (column >= from.columns() || row >= from.shape[1]) return;
  const int columns = min(kPiece, static_cast<int>(from.columns()) - column);
  const int rows = min(4, static_cast<int>(from.shape[1]) - row);
  const std::byte* first = from.row(row, place.i2, place.i3) + column * from.strides[0];
  uint32_t words[kPiece] = {};  // A column each.
  if (args.in_words && rows == 4) {
#pragma unroll
    for (int k = 0; k < kPiece; ++k) {
      if (k < columns) words[k] = load<uint32_t>(first + k * from.strides[0]);
    }
  } else {
#pragma unroll 1
    for (int i = 0; i < rows; ++i) {
#pragma unroll
      for (int k = 0; k < kPiece; ++k) {
        if (k < columns)
          words[k] |= uint32_t{load<uint8_t>(first + k * from.strides[0] + i * from.strides[1])}
                      << 8 * i;
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const auto four_from = [&](int k) {
      const uint32_t byte_of_each = 0x40 + 0x11 * i;
      return pick_bytes(pick_bytes(words[k], words[k + 1], byte_of_each),
                        pick_bytes(words[k + 2], words[k + 3], byte_of_each), 0x5410);
    };
    if (i < rows) {
      store(args.to.row_in(context, row + i, place.i2, place.i3) + column,
            uint4{four_from(0), four_from(4), four_from(8), four_from(12)});
    }
  }
}

struct Multiplying {
  Stored weights;
  Stored x;
  Tensor output;
};

constexpr int kTile = 64;
constexpr int kStepPieces = kThreads / kTile;

// A block for each 64 x 64 tile of the output, and 4 x 4 of it for each thread.
__global__ void __launch_bounds__(kThreads)
    product_of_bytes(OUTBOARD_ARGUMENTS Multiplying args, Context context) {
  __shared__ uint4 weight_tile[kStepPieces][kTile];
  __shared__ uint4 x_tile[kStepPieces][kTile];
  begin_kernel(context);
  const Shape& shape = args.output.shape;
  const Place place(shape, kTile, kTile);
  const auto thread = static_cast<int>(threadIdx.x);
  const int loaded_row = thread / kStepPieces;
  const int loaded_piece = thread % kStepPieces;
  const auto* weights = reinterpret_cast<const uint4*>(
      args.weights.row_in(context, min(place.across + loaded_row, static_cast<int>(shape[0]) - 1),
                          place.i2 / static_cast<int>(shape[2] / args.weights.shape[2]),
                          place.i3 / static_cast<int>(shape[3] / args.weights.shape[3])));
  const auto* x = reinterpret_cast<const uint4*>(args.x.row_in(
      context, min(place.down + loaded_row, static_cast<int>(shape[1]) - 1), place.i2, place.i3));
  const auto own_n = [&](int i) { return thread % 16 + i * 16; };
  const auto own_m = [&](int i) { return thread / 16 + i * 16; };
  const auto pieces = static_cast<int>(args.x.columns() / kPiece);
  int sums[4][4] = {};
  for (int piece = loaded_piece; piece - loaded_piece < pieces; piece += kStepPieces) {
    const uint4 left = piece < pieces ? weights[piece] : uint4{};
    const uint4 right = piece < pieces ? x[piece] : uint4{};
    __syncthreads();
    weight_tile[loaded_piece][loaded_row] = left;
    x_tile[loaded_piece][loaded_row] = right;
    __syncthreads();
#pragma unroll 1
    for (int k = 0; k < kStepPieces; ++k) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const uint4 a = weight_tile[k][own_n(i % 4)];
        const uint4 b = x_tile[k][own_m(i / 4)];
        int& sum = sums[i / 4][i % 4];
        sum = dot4(a.x, b.x, dot4(a.y, b.y, dot4(a.z, b.z, dot4(a.w, b.w, sum))));
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int n = place.across + own_n(i % 4);
    const int m = place.down + own_m(i / 4);
    if (n < shape[0] && m < shape[1])
      store(args.output.row(m, place.i2, place.i3) + n * args.output.strides[0],
            sums[i / 4][i % 4]);
  }
}

}  // namespace

bool has_byte_rows(const Tensor& matrices) {
  return matrices.columns() % kPiece == 0 && matrices.has_aligned_rows(kPiece);
}

Stored add_byte_rows(Launches& launches, const Tensor& matrices) {
  Shape shape = matrices.shape;
  shape[0] = round_up(shape[0], kPiece);
  const Stored rows = take_work_tensor(launches, Type::i8, shape);
  launches.add("gather_bytes", gather_bytes, block_per_tile(shape, kGatheredColumns, kGatheredRows),
               {matrices, rows, transposed(matrices).has_aligned_rows(4)});
  return rows;
}

void add_byte_product(Launches& launches, const Stored& weights, const Stored& x,
                      const Tensor& output) {
  launches.add("matmul_bytes", product_of_bytes, block_per_tile(output.shape, kTile, kTile),
               {weights, x, output});
}

}  // namespace outboard::gpu
