#include "formats/pictures/picture.h"

namespace outboard::pictures {

Picture Picture::blank(int64_t width, int64_t height, int channels, int bits) {
  Picture picture{width, height, channels, bits};
  picture.bytes.resize(height * picture.row_bytes());
  return picture;
}

Picture with_channels(Picture picture, int channels) {
  if (picture.channels == channels) return picture;
  Picture result = Picture::blank(picture.width, picture.height, channels, picture.bits);
  const int colours = picture.colours();
  for (int64_t pixel = 0; pixel < picture.pixels(); ++pixel) {
    if (colours > result.colours()) {
      const int sum =
          picture.sample(pixel, 0) + picture.sample(pixel, 1) + picture.sample(pixel, 2);
      result.set_sample(pixel, 0, (sum + 1) / 3);
    } else {
      for (int colour = 0; colour < result.colours(); ++colour) {
        result.set_sample(pixel, colour, picture.sample(pixel, colours == 1 ? 0 : colour));
      }
    }
    if (result.has_alpha()) result.set_sample(pixel, channels - 1, picture.alpha(pixel));
  }
  result.profile = std::move(picture.profile);
  return result;
}

Picture with_8_bits(Picture picture) {
  if (picture.bits == 8) return picture;
  constexpr int kStep = 65535 / 255;
  Picture result = Picture::blank(picture.width, picture.height, picture.channels, 8);
  for (int64_t pixel = 0; pixel < picture.pixels(); ++pixel) {
    for (int channel = 0; channel < picture.channels; ++channel) {
      result.set_sample(pixel, channel, (picture.sample(pixel, channel) + kStep / 2) / kStep);
    }
  }
  result.profile = std::move(picture.profile);
  return result;
}

}  // namespace outboard::pictures
