// Transparency, around a network that knows only RGB.
#pragma once

#include "formats/pictures/picture.h"

namespace outboard::pictures {

bool is_opaque(const Picture& picture);

/// Without alpha, as it looks on white.
Picture on_white(Picture picture);

/// Its RGB. A wholly transparent pixel holds any colour, often black, which would bleed into its
/// visible neighbours; so it takes theirs.
Picture visible_colours(Picture picture);

/// `colours` is a whole multiple of `original` in size, and has its bits. It gets the original's
/// channels and profile, and its alpha enlarged bicubically, which keeps flat areas exact.
Picture with_channels_of(const Picture& original, Picture colours);

}  // namespace outboard::pictures
