// What upscalers and frames take alike, checked and in C++'s terms.
#pragma once

#include <outboard/models.h>

#include "api/barrier.h"
#include "models/swin/model.h"
#include "models/swin/pixels.h"

namespace outboard::api {

inline swin::Precision precision_of(uint64_t flags, const char* name) {
  require_known_flags(flags, OUTBOARD_UPSCALE_F32, name);
  return (flags & OUTBOARD_UPSCALE_F32) != 0 ? swin::Precision::f32 : swin::Precision::fast;
}

inline swin::PixelLayout pixel_layout_of(outboard_pixel_format format, uint64_t pitch) {
  require(pitch <= INT32_MAX, "rows cannot be {} bytes apart", pitch);
  const auto layout = [pitch](swin::Channels channels, int bits) {
    return swin::PixelLayout{{channels, bits}, static_cast<int64_t>(pitch)};
  };
  switch (format) {
    case OUTBOARD_PIXELS_RGBA8: return layout(swin::Channels::rgba, 8);
    case OUTBOARD_PIXELS_BGRA8: return layout(swin::Channels::bgra, 8);
    case OUTBOARD_PIXELS_RGB8: return layout(swin::Channels::rgb, 8);
    case OUTBOARD_PIXELS_RGBA16: return layout(swin::Channels::rgba, 16);
    case OUTBOARD_PIXELS_RGB16: return layout(swin::Channels::rgb, 16);
    default: fail(ErrorCode::invalid_argument, "{} is not a pixel format", format);
  }
}

}  // namespace outboard::api
