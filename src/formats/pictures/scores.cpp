#include "formats/pictures/scores.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace outboard::pictures {
namespace {

constexpr int64_t kWindow = 11;

// Weighted means of the two lumas and their products.
struct Moments {
  double a = 0;
  double b = 0;
  double squares = 0;
  double product = 0;

  void add(const Moments& other, double weight) {
    a += weight * other.a;
    b += weight * other.b;
    squares += weight * other.squares;
    product += weight * other.product;
  }

  double similarity() const {
    constexpr double kC1 = 6.5025;
    constexpr double kC2 = 58.5225;
    const double means = a * a + b * b;
    return (2 * a * b + kC1) * (2 * (product - a * b) + kC2) /
           ((means + kC1) * (squares - means + kC2));
  }
};

double luma_at(const Picture& picture, int64_t x, int64_t y) {
  const auto colour = [&](int index) {
    return picture.sample(y * picture.width + x, picture.colours() == 1 ? 0 : index);
  };
  return 16 + (65.481 * colour(0) + 128.553 * colour(1) + 24.966 * colour(2)) / picture.full();
}

std::array<double, kWindow> gaussian_window() {
  constexpr double kSigma = 1.5;
  std::array<double, kWindow> weights{};
  double sum = 0;
  for (int64_t tap = 0; tap < kWindow; ++tap) {
    const int64_t distance = tap - kWindow / 2;
    weights[tap] = std::exp(static_cast<double>(-distance * distance) / (2 * kSigma * kSigma));
    sum += weights[tap];
  }
  for (double& weight : weights) weight /= sum;
  return weights;
}

}  // namespace

void require_comparable(int64_t width, int64_t height, const Picture& original, int64_t scale) {
  // Benchmarks trim an original before they reduce it: to a multiple of the scale, or of 12.
  const auto fits = [&](int64_t excess) {
    return excess >= 0 && excess < std::max<int64_t>(scale, 12);
  };
  require(fits(original.width - width) && fits(original.height - height),
          "the reference has {} x {} pixels, and the result {} x {}", original.width,
          original.height, width, height);
  require(std::min(width, height) >= kWindow + 2 * scale,
          "a result of {} x {} pixels is too small to score: it needs {} a side", width, height,
          kWindow + 2 * scale);
}

Scores compare(const Picture& result, const Picture& original, int64_t scale) {
  require_comparable(result.width, result.height, original, scale);
  const int64_t width = result.width - 2 * scale;
  const int64_t height = result.height - 2 * scale;
  const int64_t windows = width - kWindow + 1;
  const std::array weights = gaussian_window();

  std::vector<Moments> line(width);
  std::vector<Moments> recent(kWindow * windows);  // The last rows, filtered along themselves.
  double squared_error = 0;
  double similarity = 0;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const double a = luma_at(result, x + scale, y + scale);
      const double b = luma_at(original, x + scale, y + scale);
      line[x] = {a, b, a * a + b * b, a * b};
      squared_error += (a - b) * (a - b);
    }
    for (int64_t x = 0; x < windows; ++x) {
      Moments* column = &recent[x * kWindow];
      Moments along;
      for (int64_t tap = 0; tap < kWindow; ++tap) along.add(line[x + tap], weights[tap]);
      column[y % kWindow] = along;
      if (y + 1 < kWindow) continue;
      Moments window;
      for (int64_t tap = 0; tap < kWindow; ++tap) {
        window.add(column[(y + 1 + tap) % kWindow], weights[tap]);
      }
      similarity += window.similarity();
    }
  }
  return {10 * std::log10(255.0 * 255.0 * static_cast<double>(width * height) / squared_error),
          similarity / static_cast<double>(windows * (height - kWindow + 1))};
}

}  // namespace outboard::pictures
