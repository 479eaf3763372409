#include "models/swin/tiles.h"

#include <algorithm>

#include "base/portable.h"

namespace outboard::swin {
namespace {

constexpr int64_t kOverlap = 2 * kTileMargin;

int64_t tiles_along(int64_t padded, int64_t side) {
  return side >= padded ? 1 : divide_up(padded - kOverlap, side - kOverlap);
}

// The shortest side that needs no more tiles than one of `most`; 0 if that is too short.
int64_t even_side(int64_t padded, int64_t most, int64_t alignment) {
  if (most >= padded) return padded;
  if (most < kLeastTile) return 0;
  const int64_t count = tiles_along(padded, most / alignment * alignment);
  return round_up(divide_up(padded - kOverlap, count) + kOverlap, alignment);
}

std::vector<TileSpan> spans_along(int64_t length, int64_t padded, int64_t side) {
  const int64_t count = tiles_along(padded, side);
  std::vector<TileSpan> spans;
  int64_t kept = 0;
  for (int64_t index = 1; index <= count; ++index) {
    const int64_t first = std::min((index - 1) * (side - kOverlap), padded - side);
    const int64_t end = index == count ? length : first + side - kTileMargin;
    spans.push_back({first, std::min(side, length - first), kept, end - kept});
    kept = end;
  }
  return spans;
}

}  // namespace

Tiling plan_tiles(Size size, Size padded, const TileLimits& limits) {
  Size best;
  int64_t least_work = INT64_MAX;
  for (int64_t most = std::min(padded.width, limits.side);;) {
    const int64_t width = even_side(padded.width, most, limits.alignment);
    if (width == 0) break;
    most = width - limits.alignment;
    const int64_t height =
        even_side(padded.height, std::min(limits.pixels / width, limits.side), limits.alignment);
    if (height == 0) continue;
    const int64_t work =
        tiles_along(padded.width, width) * width * tiles_along(padded.height, height) * height;
    if (work >= least_work) continue;
    least_work = work;
    best = {width, height};
  }
  if (best == Size{}) return {};
  return {best, spans_along(size.width, padded.width, best.width),
          spans_along(size.height, padded.height, best.height)};
}

}  // namespace outboard::swin
