// How a picture is cut into overlapping tiles.
#pragma once

#include <vector>

#include "models/swin/pixels.h"

namespace outboard::swin {

/// What a tile sees beyond the pixels that are kept of it. With this much, NGswin's tiles and its
/// whole picture differ by at most two levels of 255.
inline constexpr int64_t kTileMargin = 32;
inline constexpr int64_t kLeastTile = 3 * kTileMargin;

/// One tile's place along one axis, in input pixels.
struct TileSpan {
  int64_t first;
  int64_t count;  ///< Less than the tile's side where that reaches into the padding.
  int64_t first_kept;
  int64_t count_kept;
};

/// Tiles all have one size, and start at multiples of the network's alignment, so that their
/// windows are those of the whole picture.
struct Tiling {
  Size tile;
  std::vector<TileSpan> columns;
  std::vector<TileSpan> rows;

  int64_t count() const { return std::ssize(columns) * std::ssize(rows); }
};

struct TileLimits {
  int64_t pixels;
  int64_t side;
  int64_t alignment;  ///< Divides kTileMargin and the padded sides.
};

/// The tiling that computes the fewest pixels. It is empty if the limits allow none.
Tiling plan_tiles(Size size, Size padded, const TileLimits& limits);

}  // namespace outboard::swin
