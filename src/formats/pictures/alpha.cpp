#include "formats/pictures/alpha.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace outboard::pictures {
namespace {

enum class Fill : uint8_t { hidden, queued, known };

template <typename Visit>
void for_neighbours(const Picture& picture, int64_t pixel, const Visit& visit) {
  const int64_t x = pixel % picture.width;
  const int64_t y = pixel / picture.width;
  const int64_t right = std::min(x + 2, picture.width);
  const int64_t bottom = std::min(y + 2, picture.height);
  for (int64_t row = std::max<int64_t>(y - 1, 0); row < bottom; ++row) {
    for (int64_t column = std::max<int64_t>(x - 1, 0); column < right; ++column) {
      visit(row * picture.width + column);
    }
  }
}

void take_mean_of_known(Picture& picture, const std::vector<Fill>& states, int64_t pixel) {
  std::array<int, 3> sums{};
  int count = 0;
  for_neighbours(picture, pixel, [&](int64_t other) {
    if (states[other] != Fill::known) return;
    for (int colour = 0; colour < picture.colours(); ++colour) {
      sums[colour] += picture.sample(other, colour);
    }
    ++count;
  });
  for (int colour = 0; colour < picture.colours(); ++colour) {
    picture.set_sample(pixel, colour, (sums[colour] + count / 2) / count);
  }
}

// Ring by ring outwards from what is visible.
void fill_hidden(Picture& picture) {
  std::vector<Fill> states(picture.pixels(), Fill::known);
  for (int64_t pixel = 0; pixel < picture.pixels(); ++pixel) {
    if (picture.alpha(pixel) == 0) states[pixel] = Fill::hidden;
  }
  std::vector<int64_t> next;
  const auto queue = [&](int64_t pixel) {
    if (states[pixel] != Fill::hidden) return;
    states[pixel] = Fill::queued;
    next.push_back(pixel);
  };
  for (int64_t pixel = 0; pixel < picture.pixels(); ++pixel) {
    if (states[pixel] != Fill::hidden) continue;
    for_neighbours(picture, pixel, [&](int64_t other) {
      if (states[other] == Fill::known) queue(pixel);
    });
  }
  while (!next.empty()) {
    const std::vector<int64_t> ring = std::exchange(next, {});
    for (const int64_t pixel : ring) take_mean_of_known(picture, states, pixel);
    for (const int64_t pixel : ring) {
      states[pixel] = Fill::known;
      for_neighbours(picture, pixel, queue);
    }
  }
}

// The four samples that one of the enlarged axis draws on.
struct Taps {
  std::array<int64_t, 4> at;
  std::array<float, 4> weights;
};

// Catmull-Rom. Taps beyond the edge count for nothing.
Taps taps_for(int64_t position, int64_t scale, int64_t length) {
  const double centre = (static_cast<double>(position) + 0.5) / static_cast<double>(scale) - 0.5;
  Taps taps{};
  float sum = 0;
  for (int tap = 0; tap < 4; ++tap) {
    const int64_t source = static_cast<int64_t>(std::floor(centre)) - 1 + tap;
    taps.at[tap] = std::clamp<int64_t>(source, 0, length - 1);
    if (taps.at[tap] != source) continue;
    const auto d = static_cast<float>(std::abs(centre - static_cast<double>(source)));
    taps.weights[tap] = d < 1 ? (1.5f * d - 2.5f) * d * d + 1 : ((2.5f - 0.5f * d) * d - 4) * d + 2;
    sum += taps.weights[tap];
  }
  for (float& weight : taps.weights) weight /= sum;
  return taps;
}

void enlarge_alpha(const Picture& small, Picture& large) {
  const int64_t scale = large.width / small.width;
  std::vector<Taps> columns(large.width);
  for (int64_t x = 0; x < large.width; ++x) columns[x] = taps_for(x, scale, small.width);
  std::vector<float> line(small.width);
  for (int64_t y = 0; y < large.height; ++y) {
    const Taps rows = taps_for(y, scale, small.height);
    std::ranges::fill(line, 0.0f);
    for (int tap = 0; tap < 4; ++tap) {
      for (int64_t x = 0; x < small.width; ++x) {
        line[x] +=
            rows.weights[tap] * static_cast<float>(small.alpha(rows.at[tap] * small.width + x));
      }
    }
    for (int64_t x = 0; x < large.width; ++x) {
      float alpha = 0.5f;
      for (int tap = 0; tap < 4; ++tap) alpha += columns[x].weights[tap] * line[columns[x].at[tap]];
      large.set_sample(y * large.width + x, large.channels - 1,
                       std::clamp(static_cast<int>(alpha), 0, large.full()));
    }
  }
}

}  // namespace

bool is_opaque(const Picture& picture) {
  for (int64_t pixel = 0; picture.has_alpha() && pixel < picture.pixels(); ++pixel) {
    if (picture.alpha(pixel) != picture.full()) return false;
  }
  return true;
}

Picture on_white(Picture picture) {
  const int colours = picture.colours();
  const int64_t full = picture.full();
  for (int64_t pixel = 0; picture.has_alpha() && pixel < picture.pixels(); ++pixel) {
    for (int colour = 0; colour < colours; ++colour) {
      const int64_t darkness = (full - picture.sample(pixel, colour)) * picture.alpha(pixel);
      picture.set_sample(pixel, colour, full - (darkness + full / 2) / full);
    }
  }
  return with_channels(std::move(picture), colours);
}

Picture visible_colours(Picture picture) {
  if (!is_opaque(picture)) fill_hidden(picture);
  picture.profile.clear();
  return with_channels(std::move(picture), 3);
}

Picture with_channels_of(const Picture& original, Picture colours) {
  Picture result = with_channels(std::move(colours), original.channels);
  if (!is_opaque(original)) enlarge_alpha(original, result);
  result.profile = original.profile;
  return result;
}

}  // namespace outboard::pictures
