#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

namespace outboard::pictures {

/// What the user should hear about a picture: what was changed or left out on its way.
using Notes = std::vector<std::string>;

/// Upright rows from the top, without gaps. Colours are not multiplied by alpha.
struct Picture {
  int64_t width = 0;
  int64_t height = 0;
  int channels = 3;            ///< Grey, grey and alpha, RGB, or RGB and alpha: 1 to 4.
  int bits = 8;                ///< Of a sample: 8, or 16 in the machine's byte order.
  std::vector<uint8_t> bytes;  ///< The samples of a pixel lie together.
  std::string profile;         ///< ICC, of a grey or RGB space as the channels are. Empty for sRGB.

  /// Black, transparent and without a profile.
  static Picture blank(int64_t width, int64_t height, int channels, int bits);

  bool has_alpha() const { return channels % 2 == 0; }
  int colours() const { return channels < 3 ? 1 : 3; }
  int64_t pixels() const { return width * height; }
  int64_t pixel_bytes() const { return channels * bits / 8; }
  int64_t row_bytes() const { return width * pixel_bytes(); }
  /// The sample of white, and of full opacity.
  int full() const { return (1 << bits) - 1; }

  /// `pixel` counts along the rows.
  int sample(int64_t pixel, int channel) const {
    const int64_t index = pixel * channels + channel;
    if (bits == 8) return bytes[index];
    uint16_t wide = 0;
    std::memcpy(&wide, &bytes[2 * index], sizeof wide);
    return wide;
  }

  void set_sample(int64_t pixel, int channel, int64_t value) {
    const int64_t index = pixel * channels + channel;
    const auto wide = static_cast<uint16_t>(value);
    if (bits == 8) {
      bytes[index] = static_cast<uint8_t>(wide);
    } else {
      std::memcpy(&bytes[2 * index], &wide, sizeof wide);
    }
  }

  int alpha(int64_t pixel) const { return has_alpha() ? sample(pixel, channels - 1) : full(); }
};

/// Grey is repeated, RGB is averaged, and alpha is dropped or added as opaque. The profile stays
/// as it is, so one that no longer fits is the caller's to replace.
Picture with_channels(Picture picture, int channels);

/// Rounds to the nearest.
Picture with_8_bits(Picture picture);

}  // namespace outboard::pictures
