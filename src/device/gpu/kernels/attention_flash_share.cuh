// Which part of flash attention a block has, and which of its tiles the mask leaves open.
#pragma once

#include "device/gpu/kernels/attention_flash.h"
#include "device/gpu/kernels/scoring.cuh"

namespace outboard::gpu::flash {

inline constexpr uint32_t kMaskedPair = 0xfc00fc00U;  // Minus infinity in f16, twice.

// Which rows and cells a block has.
struct Share {
  Teams teams;
  int threads;
  int splits;
  int split;
  int unsplit;  // The block's number, with splits aside.
  int first_row;
  int rows;
  int kv_head;
  int batch;
  int cells;  // Of all blocks.
  int tiles;
  int group;

  /// `cut` is args.teams, or the same as a constant.
  OUTBOARD_DEVICE Share(const Arguments& args, const Teams& cut, int block)
      : teams(cut), threads(cut.count() * kTeamWidth), splits(args.splits), group(args.group) {
    const Attention& attention = args.attention;
    split = block % splits;
    unsplit = block / splits;
    const RowIndex at =
        split_row({1, attention.k.shape[2], attention.q.shape[3], args.row_blocks}, unsplit);
    kv_head = at.i1;
    batch = at.i2;
    // Under a causal mask the last rows have most to do, so they start first.
    first_row = (args.row_blocks - 1 - at.i3) * teams.block_rows();
    rows = min(teams.block_rows(), args.rows - first_row);
    cells = static_cast<int>(attention.k.shape[1]);
    tiles = divide_up(args.tiles - split, splits);
  }

  // Token, head and batch of one of the block's rows; rows past the end repeat the last.
  OUTBOARD_DEVICE RowIndex query(int row) const {
    const int index = first_row + min(row, rows - 1);
    return {index / group, kv_head * group + index % group, batch};
  }

  /// Keeps one tile, even if no row sees it.
  OUTBOARD_DEVICE void drop_unseen_tiles(const Arguments& args) {
    const int seen = visible_cells(args.attention.scoring.parameters, query(rows - 1).i1, cells);
    tiles = max(divide_up(divide_up(seen, teams.tile_cells()) - split, splits), 1);
  }

  OUTBOARD_DEVICE int first_cell(int tile) const {
    return (tile * splits + split) * teams.tile_cells();
  }
};

// A block skips the tiles that are wholly masked, and the mask of those that are wholly open.
class TileFlags {
 public:
  OUTBOARD_DEVICE TileFlags(const Arguments& args, const Share& share, Fixed& fixed)
      : args_(args), share_(share), fixed_(fixed) {}

  /// To what is known without a look at the mask.
  OUTBOARD_DEVICE void preset(bool causal) const {
    const int last = flag(share_.tiles - 1);
    const bool ragged =
        share_.first_cell(share_.tiles - 1) + share_.teams.tile_cells() > share_.cells;
    for (int i = static_cast<int>(threadIdx.x); i <= last; i += share_.threads) {
      fixed_.open[i] = !args_.scans_mask;
      fixed_.biased[i] =
          (args_.attention.scoring.mask && !args_.scans_mask) || (ragged && i == last);
      if (causal && !is_seen_by_all(i)) fixed_.biased[i] = true;
    }
  }

  OUTBOARD_DEVICE void scan() const {
    const Tensor& mask = args_.attention.scoring.mask;
    const int tile_octets = share_.teams.tile_cells() / 8;
    const int octets = share_.tiles * tile_octets;
    // The heads of a token mostly share their mask.
    const int step = mask.shape[2] == 1 ? share_.group : 1;
    const int first = -(share_.first_row % step);
    const int items = divide_up(share_.rows - first, step) * octets;
#pragma unroll 2
    for (int item = static_cast<int>(threadIdx.x); item < items; item += share_.threads) {
      const std::byte* row = repeated_row(mask, share_.query(max(first + item / octets * step, 0)));
      const int tile = item % octets / tile_octets;
      const int cell = share_.first_cell(tile) + (item & (tile_octets - 1)) * 8;
      bool open = false;
      bool biased = false;
      if (args_.has_f16_mask_octets && cell < mask.columns()) {
        const auto bits = load<uint4>(row + cell * 2);
        open = bits.x != kMaskedPair || bits.y != kMaskedPair || bits.z != kMaskedPair ||
               bits.w != kMaskedPair;
        biased = (bits.x | bits.y | bits.z | bits.w) != 0;
      } else {
#pragma unroll 1
        for (int i = cell; i < cell + 8 && i < mask.columns(); ++i) {
          const float value = read(mask, row, i);
          open = open || value != -kInfinity;
          biased = biased || value != 0;
        }
      }
      if (open) fixed_.open[flag(tile)] = true;
      if (biased) fixed_.biased[flag(tile)] = true;
    }
  }

  /// At or after `tile`; share.tiles if there is none.
  OUTBOARD_DEVICE int next_open(int tile) const {
    while (tile < share_.tiles && !fixed_.open[flag(tile)]) ++tile;
    return tile;
  }
  OUTBOARD_DEVICE bool biased(int tile) const { return fixed_.biased[flag(tile)]; }

 private:
  OUTBOARD_DEVICE bool is_seen_by_all(int index) const {
    const int last_tile = min((index + 1) << args_.flag_shift, share_.tiles) - 1;
    return share_.first_cell(last_tile) + share_.teams.tile_cells() <=
           visible_cells(args_.attention.scoring.parameters, share_.query(0).i1, share_.cells);
  }
  OUTBOARD_DEVICE int flag(int tile) const { return tile >> args_.flag_shift; }

  const Arguments& args_;
  const Share& share_;
  Fixed& fixed_;
};

}  // namespace outboard::gpu::flash
