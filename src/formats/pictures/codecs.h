// What files.cpp asks of each format's library.
//
// libpng and libjpeg report an error by calling a function that must not return. Ours throw, which
// unlike longjmp runs destructors; C code on Linux has the tables that unwinding needs.
#pragma once

#include <string>
#include <string_view>

#include "formats/pictures/picture.h"

namespace outboard::pictures {

/// As the file has it: not yet upright, and with a profile that nothing has checked.
struct Stored {
  Picture picture;
  std::string exif;
};

inline constexpr int kLosslessQuality = 100;  ///< Of WebP.

void require_pixels(int64_t width, int64_t height, int64_t most_pixels);
[[noreturn]] void refuse_cut_off();
[[noreturn]] void refuse_animation();

Stored decode_png(std::string_view bytes, Notes& notes, int64_t most_pixels);
Stored decode_jpeg(std::string_view bytes, Notes& notes, int64_t most_pixels);
Stored decode_webp(std::string_view bytes, int64_t most_pixels);
/// False for any other bytes.
bool is_lossless_webp(std::string_view bytes);

std::string encode_png(const Picture& picture, Notes& notes);
/// 8 bits, without alpha.
std::string encode_jpeg(const Picture& picture, int quality);
/// 8 bits, and not grey.
std::string encode_webp(const Picture& picture, int quality);

}  // namespace outboard::pictures
