#pragma once

#include <string_view>

#include "cli/upscale_model.h"

namespace outboard::cli {

/// Frames without headers or gaps, as ffmpeg's rawvideo has them.
struct RawVideo {
  swin::Size size;
  swin::PixelFormat format;
};

/// From "1280x720" and ffmpeg's name for a pixel format. Throws for a wrong call.
RawVideo parse_raw_video(std::string_view size, std::string_view pixel_format);

/// From stdin to stdout, until the input ends. Throws if that is within a frame.
void upscale_video(const RawVideo& video, const UpscalerChoice& choice);

}  // namespace outboard::cli
