// What flash attention's kernels and their planning share.
//
// The queries of all heads that share a KV head are rows of one matrix, so keys and values are read
// once for them all. A block takes some of those rows, and tiles of cells. When too few blocks
// would result, several take the tiles in turn, which keeps them equally busy under any window of a
// mask, and their parts are merged in a fixed order.
//
// A team takes 16 rows, some cells of each tile, and a slice of up to 128 columns of the head. So a
// wide head needs more teams, but no more registers and no kernel of its own.
#pragma once

#include <array>

#include "device/gpu/kernels/attention.h"

namespace outboard::gpu::flash {

inline constexpr int kTeamRows = 16;
inline constexpr int kSliceColumns = 128;
inline constexpr int kMaxTeams = 10;
inline constexpr int kMaskFlags = 256;
inline constexpr int kPartsInFlight = 4;  ///< That a merging thread loads at once.

/// The first two are for f16 caches of one slice, f32 queries and results, and no causality beyond
/// the mask's. They have their teams compiled in.
enum class Form : uint8_t { few_rows, many_rows, general };

/// A block has a team for each group of rows, group of cells and slice; slices count fastest.
struct Teams {
  int cells;  ///< In a group.
  int row_groups;
  int cell_groups;  ///< A power of two.
  int slices;

  OUTBOARD_PORTABLE constexpr int count() const { return row_groups * cell_groups * slices; }
  OUTBOARD_PORTABLE constexpr int tile_cells() const { return cell_groups * cells; }
  OUTBOARD_PORTABLE constexpr int block_rows() const { return row_groups * kTeamRows; }
};

OUTBOARD_PORTABLE constexpr Teams teams_of(Form form) {
  if (form == Form::few_rows) return {16, 1, 4, 1};
  return form == Form::many_rows ? Teams{64, 4, 1, 1} : Teams{32, 1, 1, 1};
}

/// Rows of a slice are padded by 16 bytes, so that the eight of a matrix fall in different banks.
OUTBOARD_PORTABLE constexpr int cell_pitch(int slice_columns) { return slice_columns * 2 + 16; }
/// In floats, of the sums that teams hand over at the end.
OUTBOARD_PORTABLE constexpr int sums_pitch(int slice_columns) { return slice_columns + 8; }

/// The start of shared memory.
struct alignas(128) Fixed {
  struct alignas(8) Statistics {
    float peak;
    float total;
  };

  std::array<bool, kMaskFlags> open;    ///< Some cell is not masked.
  std::array<bool, kMaskFlags> biased;  ///< Some cell's mask is not zero.
  std::array<Statistics, size_t{kMaxTeams} * kTeamRows> statistics;
  bool last;
};

/// Keys or values. A tile holds them in f16, as [slice][cell][column].
struct Cache {
  int64_t stride;
  Type type;
  int columns;
  int row_bytes;
  int slices;
  int offset;      ///< In a tile.
  int raw_offset;  ///< In a stage that has to be decoded, which holds rows as they lie in memory.
  int raw_pitch;
};

struct Arguments {
  Attention attention;
  Teams teams;
  std::array<Cache, 2> caches;
  int fetched_caches;  ///< 1 if the values are the first columns of the keys.
  bool decodes;
  bool causal;

  int group;  ///< Query heads for each KV head.
  int rows;
  int row_blocks;
  int tiles;
  int splits;
  int blocks;  ///< Any further ones only hold their place.

  /// Shared memory has Fixed, the slices' scores, a decoded tile and the stages, as far as needed.
  int decoded_offset;
  int stages_offset;
  int stage_bytes;
  int stages;
  int prefetched_tiles;

  bool scans_mask;
  bool has_f16_mask_octets;
  int flag_shift;  ///< A flag of Fixed stands for 2^flag_shift of a block's tiles.

  uint64_t parts_offset;  ///< In Context::work.
  int part_rows;
  int part_quads;
  int merging_lanes;  ///< That share a quad in a kernel of its own; 0 if the last block merges.
};

/// The formats that the kernel decodes, beside f16 and bf16.
bool is_cache_format(Type type);
int max_teams();
void add_kernels(Launches& launches, Form form, int slice_columns, int shared_bytes,
                 const Arguments& args);

}  // namespace outboard::gpu::flash
