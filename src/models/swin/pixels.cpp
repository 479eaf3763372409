#include "models/swin/pixels.h"

#include "base/checked.h"

namespace outboard::swin {

uint64_t PixelLayout::span_bytes(Size size) const {
  constexpr int64_t kMost = kMaxSide * kMaxScale;
  require(size.width > 0 && size.height > 0 && size.width <= kMost && size.height <= kMost,
          "a picture cannot be {} x {}", size.width, size.height);
  require(format.channels <= Channels::bgra, "pixels are RGB, RGBA or BGRA");
  require(format.bits == 8 || format.bits == 16, "samples have 8 or 16 bits, not {}", format.bits);
  const int64_t row = size.width * format.bytes();
  require(row_pitch(size) >= row, "rows of {} bytes cannot be {} bytes apart", row, pitch);
  require(pitch % (format.bits / 8) == 0, "rows of 16-bit samples cannot be {} bytes apart", pitch);
  return checked_add(checked_multiply(row_pitch(size), size.height - 1), row);
}

void PixelLayout::require_room(Size size, uint64_t bytes, std::string_view role) const {
  const uint64_t needed = span_bytes(size);
  require(bytes >= needed, "the {} has {} bytes, and {} x {} pixels need {}", role, bytes,
          size.width, size.height, needed);
}

void require_input_size(Size size) {
  require(size.width > 0 && size.height > 0 && size.width <= kMaxSide && size.height <= kMaxSide,
          "cannot upscale a picture of {} x {}: each side must be 1 to {}", size.width, size.height,
          kMaxSide);
}

}  // namespace outboard::swin
