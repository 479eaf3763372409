// Which part of flash attention a block has, and which of its tiles the mask leaves open.
#pragma once

#include "device/gpu/kernels/attention.h"
#include "device/gpu/kernels/scoring.cuh"

namespace outboard::gpu::flash {

inline constexpr int kTeams = 4;
inline constexpr int kThreads = kTeams * kTeamWidth;
inline constexpr int kTeamRows = 16;
inline constexpr int kTileCells = 64;
inline constexpr int kMaxBlockTiles = 256;

inline constexpr uint32_t kMaskedPair = 0xfc00fc00U;  // Minus infinity in f16, twice.

struct FlashArguments {
  Attention attention;
  int group;  // Query heads for each KV head.
  int rows;
  int row_blocks;
  int blocks;  // Any further ones only hold their place.
  int splits;
  int tiles_per_split;
  int stages;
  int prefetched_tiles;
  bool scans_mask;
  bool has_f16_mask_octets;
  uint64_t parts_offset;
};

// The start of shared memory; the stages follow.
struct alignas(128) Fixed {
  bool open[kMaxBlockTiles];    // Some cell is not masked.
  bool biased[kMaxBlockTiles];  // Some cell's mask is not zero.
  float2 statistics[kTeams * kTeamRows];
  bool last;
};

// Rows are padded by 16 bytes, so that the eight of a matrix fall in different banks.
constexpr int cell_pitch(int head_size) { return head_size * 2 + 16; }
constexpr int stage_bytes(int head_size) { return 2 * kTileCells * cell_pitch(head_size); }

// Which rows and cells a block has.
struct Share {
  int split;
  int unsplit;  // The block's number, with splits aside.
  int first_row;
  int rows;
  int kv_head;
  int batch;
  int first_cell;
  int tiles;
  int group;

  OUTBOARD_DEVICE Share(const FlashArguments& args, int block_rows) : group(args.group) {
    const Attention& attention = args.attention;
    split = static_cast<int>(blockIdx.x) % args.splits;
    unsplit = static_cast<int>(blockIdx.x) / args.splits;
    const RowIndex at =
        split_row({1, attention.k.shape[2], attention.q.shape[3], args.row_blocks}, unsplit);
    kv_head = at.i1;
    batch = at.i2;
    // Under a causal mask the last rows have most to do, so they start first.
    first_row = (args.row_blocks - 1 - at.i3) * block_rows;
    rows = min(block_rows, args.rows - first_row);
    first_cell = split * args.tiles_per_split * kTileCells;
    tiles = min(args.tiles_per_split,
                divide_up(static_cast<int>(attention.k.shape[1]) - first_cell, kTileCells));
  }

  // Token, head and batch of one of the block's rows; rows past the end repeat the last.
  OUTBOARD_DEVICE RowIndex query(int row) const {
    const int index = first_row + min(row, rows - 1);
    return {index / group, kv_head * group + index % group, batch};
  }
};

OUTBOARD_DEVICE void scan_mask(const FlashArguments& args, const Share& share, Fixed& fixed) {
  const Tensor& mask = args.attention.scoring.mask;
  const int octets = share.tiles * (kTileCells / 8);
  // The heads of a token mostly share their mask.
  const int step = mask.shape[2] == 1 ? share.group : 1;
  const int first = -(share.first_row % step);
  const int items = divide_up(share.rows - first, step) * octets;
#pragma unroll 2
  for (int item = static_cast<int>(threadIdx.x); item < items; item += kThreads) {
    const std::byte* row = repeated_row(mask, share.query(max(first + item / octets * step, 0)));
    const int cell = share.first_cell + item % octets * 8;
    bool open = false;
    bool biased = false;
    if (args.has_f16_mask_octets && cell < mask.columns()) {
      const auto bits = load<uint4>(row + cell * 2);
      open = bits.x != kMaskedPair || bits.y != kMaskedPair || bits.z != kMaskedPair ||
             bits.w != kMaskedPair;
      biased = (bits.x | bits.y | bits.z | bits.w) != 0;
    } else {
      for (int i = cell; i < cell + 8 && i < mask.columns(); ++i) {
        open = open || read(mask, row, i) != -kInfinity;
        biased = biased || read(mask, row, i) != 0;
      }
    }
    if (open) fixed.open[item % octets / (kTileCells / 8)] = true;
    if (biased) fixed.biased[item % octets / (kTileCells / 8)] = true;
  }
}

}  // namespace outboard::gpu::flash
