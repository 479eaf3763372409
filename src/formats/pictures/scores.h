#pragma once

#include "formats/pictures/picture.h"

namespace outboard::pictures {

struct Scores {
  double psnr = 0;  ///< In dB; infinite for equal pictures.
  double ssim = 0;
};

/// As papers on super-resolution score a result: on BT.601 luma of the range 16 to 235, unrounded,
/// without a border of `scale` pixels, and with the original cut to the result's size from the top
/// left. Alpha plays no part.
Scores compare(const Picture& result, const Picture& original, int64_t scale);

/// Throws unless `compare` takes a result of this size.
void require_comparable(int64_t width, int64_t height, const Picture& original, int64_t scale);

}  // namespace outboard::pictures
