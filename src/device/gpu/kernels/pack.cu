#include "device/gpu/kernels/experts.h"
#include "device/gpu/kernels/packed_tile.cuh"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {
namespace {

constexpr int kGroupsPerTile = kTileRows * kTileColumns / kGroupColumns;

struct PackArguments {
  std::byte* packed;
  std::byte* dense;
  Layout layout;
  int tiles_per_strip;
  int block_elements;  // These two are for unpacking.
  int64_t blocks;
};

template <typename Format>
OUTBOARD_DEVICE uint32_t code_at(const uint8_t* row, int column) {
  const uint8_t* block = row + int64_t{column / Format::kElements} * Format::kBytes;
  if constexpr (Format::kLowBits == 16) {
    return load<uint16_t>(block);
  } else {
    return read_code<Format>(block, column % Format::kElements);
  }
}

// A thread for each group of 32 weights, of which the first in each block also moves its header.
template <typename Format>
OUTBOARD_DEVICE void pack_group(const PackArguments& args) {
  using Tile = PackedTile<Format>;
  const int lane = team_lane();
  const int half = team_index() / 2;
  const int lower = team_index() % 2;
  const int tile_row = lane / 4 + 8 * lower;
  const int tile_column = half * kHalfColumns + lane % 4 * kGroupColumns;
  const int64_t row = int64_t{blockIdx.x / args.tiles_per_strip} * kTileRows + tile_row;
  const int column =
      static_cast<int>(blockIdx.x % args.tiles_per_strip) * kTileColumns + tile_column;
  const int count =
      row < args.layout.shape[1] ? static_cast<int>(args.layout.columns()) - column : 0;
  const auto* source = reinterpret_cast<const uint8_t*>(args.dense) + row * args.layout.strides[1];

  std::byte* tile = args.packed + int64_t{blockIdx.x} * Tile::kBytes;
  if constexpr (Format::kLowBits > 0) {
    std::byte* codes = tile + half * Tile::kHalfBytes;
    // A word's fields are neighbours. Unrolled for every format, this would be slow to compile.
    uint32_t low = 0;
    uint32_t high = 0;
#pragma unroll 1
    for (int i = 0; i < kGroupColumns; ++i) {
      const uint32_t code = i < count ? code_at<Format>(source, column + i) : 0;
      const FieldPlace low_place = low_field_place<Format>(i);
      low |= (code & ((1U << Format::kLowBits) - 1)) << low_place.shift;
      if ((i + 1) * Format::kLowBits % 32 == 0) {
        store(codes + Tile::low_word(lower, lane, low_place.word), low);
        low = 0;
      }
      if constexpr (Format::kHighBits > 0) {
        const FieldPlace high_place = field_place(Format::kHighBits, i);
        high |= (code >> Format::kLowBits) << high_place.shift;
        if ((i + 1) * Format::kHighBits % 32 == 0) {
          store(codes + Tile::high_word(lower, lane, high_place.word), high);
          high = 0;
        }
      }
    }
  }

  if (tile_column % Format::kElements != 0) return;
  const uint8_t* from = source + int64_t{column / Format::kElements} * Format::kBytes;
  std::byte* to = tile + Tile::kCodeBytes + tile_row * Tile::kRowHeaderBytes +
                  tile_column / Format::kElements * Format::kHeaderBytes;
#pragma unroll 1
  for (int i = 0; i < Format::kHeaderBytes; ++i)
    store<uint8_t>(to + i, count > 0 ? from[header_byte<Format>(i)] : 0);
}

__global__ void __launch_bounds__(kGroupsPerTile)
    pack(OUTBOARD_ARGUMENTS PackArguments args, Context context) {
  begin_kernel(context);
  visit_packed_layout(args.layout.type, [&]<typename Format>(Format) { pack_group<Format>(args); });
}

// A block for each strip, and a team for each of its rows. See BrainHalfFormat.
__global__ void __launch_bounds__(kTileRows* kTeamWidth)
    write_row_factors(OUTBOARD_ARGUMENTS PackArguments args, Context context) {
  using Tile = PackedTile<BrainHalfFormat>;
  begin_kernel(context);
  const int64_t row = int64_t{blockIdx.x} * kTileRows + team_index();
  const int64_t columns = row < args.layout.shape[1] ? args.layout.columns() : 0;
  int exponent = 0;
  for (int column = team_lane(); column < columns; column += kTeamWidth) {
    const int bits = load<uint16_t>(args.dense + row * args.layout.strides[1] + 2 * column);
    exponent = max(exponent, bits >> 7 & 0xff);
  }
  // The largest weight comes to lie between 2^14 and 2^15, if the factor's inverse stays normal.
  const uint32_t factor = min(2 * 127 + 14 - reduce_lanes<kTeamWidth>(exponent, Max{}), 253) << 23;
  for (int tile = team_lane(); tile < args.tiles_per_strip; tile += kTeamWidth) {
    std::byte* first =
        args.packed + (int64_t{blockIdx.x} * args.tiles_per_strip + tile) * Tile::kBytes;
    store(first + Tile::kCodeBytes + team_index() * Tile::kFactorBytes, factor);
  }
}

// A thread for each block of the dense matrix, since groups there share bytes.
template <typename Format>
OUTBOARD_DEVICE void unpack_block(const PackArguments& args, int64_t index, int64_t row,
                                  int column) {
  using Tile = PackedTile<Format>;
  const std::byte* tile =
      args.packed + (row / kTileRows * args.tiles_per_strip + column / kTileColumns) * Tile::kBytes;
  const auto tile_row = static_cast<int>(row % kTileRows);
  auto* block = reinterpret_cast<uint8_t*>(args.dense) + index * Format::kBytes;
  if constexpr (Format::kLowBits > 0) {
#pragma unroll 1
    for (int i = 0; i < Format::kElements; ++i) {
      const int tile_column = (column + i) % kTileColumns;
      const std::byte* codes = half_of_tile<Format>(tile, tile_column / kHalfColumns).codes;
      const int lane = tile_row % 8 * 4 + tile_column / kGroupColumns % 4;
      const FieldPlace low = low_field_place<Format>(tile_column % kGroupColumns);
      uint32_t code =
          load<uint32_t>(codes + Tile::low_word(tile_row / 8, lane, low.word)) >> low.shift &
          ((1U << Format::kLowBits) - 1);
      if constexpr (Format::kHighBits > 0) {
        const FieldPlace high = field_place(Format::kHighBits, tile_column % kGroupColumns);
        code |= load<uint32_t>(codes + Tile::high_word(tile_row / 8, lane, high.word)) >>
                high.shift << Format::kLowBits;
      }
      if constexpr (Format::kLowBits == 16) {
        store(block, static_cast<uint16_t>(code));
      } else {
        write_code<Format>(block, i, static_cast<int>(code));
      }
    }
  }
  const std::byte* header = tile + Tile::kCodeBytes + tile_row * Tile::kRowHeaderBytes +
                            column % kTileColumns / Format::kElements * Format::kHeaderBytes;
#pragma unroll 1
  for (int i = 0; i < Format::kHeaderBytes; ++i)
    block[header_byte<Format>(i)] = load<uint8_t>(header + i);
}

__global__ void __launch_bounds__(kGroupsPerTile)
    unpack(OUTBOARD_ARGUMENTS PackArguments args, Context context) {
  begin_kernel(context);
  for (int64_t index = grid_thread(); index < args.blocks; index += grid_threads()) {
    const int64_t row = index * args.block_elements / args.layout.columns();
    const auto column = static_cast<int>(index * args.block_elements % args.layout.columns());
    visit_packed_layout(args.layout.type, [&]<typename Format>(Format) {
      unpack_block<Format>(args, index, row, column);
    });
  }
}

int tiles_per_strip(const Layout& layout) {
  return static_cast<int>(divide_up(layout.columns(), kTileColumns));
}

int64_t tile_count(const Layout& layout) {
  return divide_up(layout.shape[1], kTileRows) * tiles_per_strip(layout);
}

// Each of several matrices is packed by itself, which comes to the same as packing them as one if
// they are whole strips. Calls `visit(matrix, its packed offset, its dense offset)`.
template <typename Visitor>
void for_each_matrix(const Layout& layout, const Visitor& visit) {
  const int64_t rows = layout.shape[1] % kTileRows == 0 ? layout.rows() : layout.shape[1];
  const Layout matrix = Layout::dense(layout.type, {layout.columns(), rows, 1, 1});
  const int64_t packed_size = tile_count(matrix) * packed_tile_bytes(layout.type);
  for (int64_t i = 0; i < layout.rows() / rows; ++i)
    visit(matrix, i * packed_size, i * matrix.span_bytes());
}

}  // namespace

int packed_tile_bytes(Type type) {
  int bytes = 0;
  visit_packed_layout(type, [&]<typename Format>(Format) { bytes = PackedTile<Format>::kBytes; });
  return bytes;
}

int packed_half_bytes(Type type) {
  int bytes = 0;
  visit_packed_layout(type,
                      [&]<typename Format>(Format) { bytes = PackedTile<Format>::kHalfBytes; });
  return bytes;
}

uint64_t packed_bytes(const Layout& layout) {
  const int64_t matrices = layout.shape[2] * layout.shape[3];
  if (matrices > kMaxExperts) return 0;
  const int64_t bytes = matrices * tile_count(layout) * packed_tile_bytes(layout.type);
  return bytes <= 2 * layout.span_bytes() ? bytes : 0;
}

void add_pack(Launches& launches, std::byte* packed, const std::byte* dense, const Layout& layout) {
  for_each_matrix(layout, [&](const Layout& matrix, int64_t to, int64_t from) {
    const PackArguments args{packed + to, const_cast<std::byte*>(dense) + from, matrix,
                             tiles_per_strip(matrix)};
    launches.add("pack", pack, {tile_count(matrix), kGroupsPerTile}, args);
    if (matrix.type == Type::bf16) {
      launches.add("pack", write_row_factors,
                   {divide_up(matrix.shape[1], kTileRows), kTileRows * kTeamWidth}, args);
    }
  });
}

void add_unpack(Launches& launches, std::byte* dense, const std::byte* packed,
                const Layout& layout) {
  const int block_elements = type_info(layout.type).block_elements;
  for_each_matrix(layout, [&](const Layout& matrix, int64_t from, int64_t to) {
    const int64_t blocks = matrix.elements() / block_elements;
    launches.add("unpack", unpack, strided_geometry(blocks, kGroupsPerTile, kGroupsPerTile),
                 {const_cast<std::byte*>(packed) + from, dense + to, matrix,
                  tiles_per_strip(matrix), block_elements, blocks});
  });
}

}  // namespace outboard::gpu
