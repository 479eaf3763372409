// Convolutions and linear layers on the host, and the exact rewrites that save the device work.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace outboard::swin {

using Colour = std::array<float, 3>;

/// A linear layer is filters of size 1.
struct Filters {
  std::string name;
  int64_t count = 0;
  int64_t size = 1;
  int64_t depth = 0;
  std::vector<float> taps;  ///< [count, size, size, depth], the last one fastest.
  std::vector<float> bias;  ///< One for each filter.

  /// Of one filter.
  int64_t length() const { return size * size * depth; }

  /// Adds the filters of `more` after these.
  void append(const Filters& more);
  /// The same as these filters and then `linear`.
  Filters followed_by(const Filters& linear) const;
  /// Divides each of three input channels by its factor.
  void divide_colours(const Colour& factors);
  /// Makes each result `result * factor + offset`. Each third of the filters is one colour's.
  void rescale_colours(const Colour& factors, const Colour& offsets);
  /// From PyTorch's order before a pixel shuffle to one in which each new pixel's channels are
  /// neighbours.
  void order_for_shuffle(int64_t factor);
};

}  // namespace outboard::swin
