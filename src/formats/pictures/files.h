// The bytes of PNG, JPEG and WebP files, to and from pictures. Failures are invalid_argument.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "formats/pictures/picture.h"

namespace outboard::pictures {

enum class Format : uint8_t { png, jpeg, webp };

/// Of a picture that is read or written.
inline constexpr int64_t kMostPixels = int64_t{1} << 30;
inline constexpr int kDefaultQuality = 95;

/// "png", "jpg", "JPEG" and the like, with or without the dot.
std::optional<Format> format_by_extension(std::string_view extension);
std::optional<Format> format_by_content(std::string_view bytes);
/// With the dot.
std::string_view usual_extension(Format format);
/// Also true for the formats that `decode` refuses by name, such as GIF and HEIC.
bool looks_like_picture(std::string_view bytes);

/// Turns it upright, and palettes and CMYK into RGB. A size over `most_pixels` is refused from the
/// header alone. So is an animation.
Picture decode(std::string_view bytes, Notes& notes, int64_t most_pixels = kMostPixels);

/// Throws unless `encode` takes a picture of this size.
void require_room(Format format, int64_t width, int64_t height);

/// For a picture from the file `original`, if the user asks for none: lossless WebP stays so.
int usual_quality(std::string_view original, Format format);

/// `quality` is 1 to 100. PNG ignores it, and WebP is lossless at 100. What the format cannot hold
/// goes into `notes`.
std::string encode(Picture picture, Format format, Notes& notes, int quality = kDefaultQuality);

}  // namespace outboard::pictures
