#include "formats/pictures/orientation.h"

namespace outboard::pictures {
namespace {

// The tag's value in the first directory of the TIFF structure, or 0.
uint32_t orientation_in(std::string_view exif) {
  constexpr size_t kPrefixBytes = 6;
  constexpr size_t kEntryBytes = 12;
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr uint32_t kLongType = 4;
  if (exif.size() > kPrefixBytes && exif.starts_with("Exif")) exif.remove_prefix(kPrefixBytes);
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 0;
  const auto number = [&](size_t offset, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && offset + bytes <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[offset + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t index = 0; index < number(directory, 2); ++index) {
    const size_t entry = directory + 2 + index * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    return number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
  }
  return 0;
}

}  // namespace

Picture upright(Picture picture, std::string_view exif) {
  const uint32_t orientation = orientation_in(exif);
  if (orientation < 2 || orientation > 8) return picture;
  // The stored axes that run backwards, and whether they swap.
  const bool from_right =
      orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool swaps = orientation >= 5;

  Picture result = Picture::blank(picture.width, picture.height, picture.channels, picture.bits);
  if (swaps) std::swap(result.width, result.height);
  const int64_t size = picture.pixel_bytes();
  for (int64_t y = 0; y < picture.height; ++y) {
    const int64_t down = from_bottom ? picture.height - 1 - y : y;
    for (int64_t x = 0; x < picture.width; ++x) {
      const int64_t across = from_right ? picture.width - 1 - x : x;
      const int64_t target = swaps ? across * result.width + down : down * result.width + across;
      std::memcpy(&result.bytes[target * size], &picture.bytes[(y * picture.width + x) * size],
                  size);
    }
  }
  result.profile = std::move(picture.profile);
  return result;
}

}  // namespace outboard::pictures
