#pragma once

#include <string_view>

#include "formats/pictures/picture.h"

namespace outboard::pictures {

/// Mirrors and turns it as the EXIF data says. Data that says nothing readable changes nothing,
/// as in a viewer.
Picture upright(Picture picture, std::string_view exif);

}  // namespace outboard::pictures
