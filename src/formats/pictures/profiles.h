// ICC colour profiles. Samples are converted only where the profile cannot stay.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "formats/pictures/picture.h"

namespace outboard::pictures {

inline constexpr std::string_view kUnusableProfile =
    "its colour profile is damaged or for other channels, so it was left out";

/// By default sRGB.
struct ColourSpace {
  std::optional<double> gamma;
  /// x and y of white, red, green and blue.
  std::array<double, 8> chromaticities{0.3127, 0.3290, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06};
};

/// Empty for sRGB.
std::string profile_of(const ColourSpace& space, bool is_grey);

/// Grey under an RGB profile becomes RGB. Any other profile that does not fit is left out.
Picture with_fitting_profile(Picture picture, Notes& notes);

/// For a format without grey; RGB stays as it is. Takes 8 bits.
Picture grey_as_srgb(Picture picture, Notes& notes);

/// From four 8-bit channels in which 255 is no ink, as JPEG files have them.
Picture inverted_cmyk_as_srgb(const Picture& inks, Notes& notes);

}  // namespace outboard::pictures
