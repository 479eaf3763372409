// A K format stores a small whole scale for each span, and perhaps a minimum, as multiples of one
// f16 factor for the block. First each span gets the grid that would suit it best, then the factors
// follow from the extremes, and then each span takes the best whole numbers near its wish.
#include "tensor/quantise.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "tensor/blocks/formats.h"
#include "tensor/convert.h"

namespace outboard {
namespace {

using SearchedFormats = FormatList<Q2_K, Q3_K, Q4_K, Q5_K, Q6_K>;

constexpr int kMaxSpans = 16;

struct Range {
  int least;
  int most;
};

struct Header {
  uint16_t scale_factor = 0;
  uint16_t minimum_factor = 0;
  std::array<int, kMaxSpans> scales{};
  std::array<int, kMaxSpans> minima{};
};

// For each format: the range of its whole scales and minima, and the inverse of its `affine`.

constexpr Range scale_range(Q2_K /*format*/) { return {0, 15}; }
constexpr Range scale_range(Q3_K /*format*/) { return {-32, 31}; }
constexpr Range scale_range(Q4_K /*format*/) { return {0, 63}; }
constexpr Range scale_range(Q6_K /*format*/) { return {-128, 127}; }

void write_header(Q2_K /*format*/, const Header& header, uint8_t* block) {
  for (int span = 0; span < 16; ++span)
    block[span] = static_cast<uint8_t>(header.scales[span] | header.minima[span] << 4);
  store(block + header_byte<Q2_K>(16), header.scale_factor);
  store(block + header_byte<Q2_K>(18), header.minimum_factor);
}

void write_header(Q3_K /*format*/, const Header& header, uint8_t* block) {
  uint8_t* bytes = block + Q3_K::kHeaderOffset;
  for (int span = 0; span < 16; ++span) {
    write_bits(bytes, span % 8 * 8 + span / 8 * 4, 4, header.scales[span] + 32);
    write_bits(bytes + 8, span % 4 * 8 + span / 4 * 2, 2, (header.scales[span] + 32) >> 4);
  }
  store(bytes + 12, header.scale_factor);
}

void write_header(Q4_K /*format*/, const Header& header, uint8_t* block) {
  store(block, header.scale_factor);
  store(block + 2, header.minimum_factor);
  for (int span = 0; span < 4; ++span) {
    const int scale = header.scales[span + 4];
    const int minimum = header.minima[span + 4];
    block[4 + span] = static_cast<uint8_t>(header.scales[span] | scale >> 4 << 6);
    block[8 + span] = static_cast<uint8_t>(header.minima[span] | minimum >> 4 << 6);
    block[12 + span] = static_cast<uint8_t>((scale & 15) | (minimum & 15) << 4);
  }
}

void write_header(Q6_K /*format*/, const Header& header, uint8_t* block) {
  uint8_t* bytes = block + Q6_K::kHeaderOffset;
  for (int span = 0; span < 16; ++span) bytes[span] = static_cast<uint8_t>(header.scales[span]);
  store(bytes + 16, header.scale_factor);
}

// Written so that it vectorises, as `rintf` and `fminf` do not. NaN gives the least.
float nearest_within(float value, Range range) {
  constexpr float kDropsFraction = 0x1.8p23F;
  const auto least = static_cast<float>(range.least);
  const auto most = static_cast<float>(range.most);
  value = value > least ? value : least;
  return ((value < most ? value : most) + kDropsFraction) - kDropsFraction;
}

template <typename Format>
class SpanFitter {
 public:
  static constexpr int kSize = Format::kScaleSpan;
  static constexpr Range kLevels{
      -Format::kZeroPoint, (1 << (Format::kLowBits + Format::kHighBits)) - 1 - Format::kZeroPoint};

  explicit SpanFitter(const float* values) : values_(values) {}

  std::array<float, kSize> levels(Affine grid) const {
    const float inverse = inverse_or_zero(grid.scale);
    std::array<float, kSize> result;
    for (int i = 0; i < kSize; ++i)
      result[i] = nearest_within((values_[i] - grid.offset) * inverse, kLevels);
    return result;
  }

  float squared_error(Affine grid) const {
    const auto chosen = levels(grid);
    return total([&](int i) {
      const float error = chosen[i] * grid.scale + grid.offset - values_[i];
      return error * error;
    });
  }

  /// Starts from grids a little wider and narrower than the values, and refits each.
  Affine best_grid() const {
    const auto [low, high] = std::minmax_element(values_, values_ + kSize);
    const float origin = Format::kHasOffset ? std::min(*low, 0.0F) : 0;
    const float reach = Format::kHasOffset ? *high - origin : -(-*low > *high ? *low : *high);
    const auto steps = static_cast<float>(Format::kHasOffset ? kLevels.most : -kLevels.least);
    Affine best{reach / steps, origin};
    float least_error = squared_error(best);
    for (int stretch = -4; stretch <= 4; ++stretch) {
      const Affine grid = refitted({reach / (steps + 0.25F * static_cast<float>(stretch)), origin});
      const float error = squared_error(grid);
      if (error >= least_error) continue;
      least_error = error;
      best = grid;
    }
    return best;
  }

 private:
  template <typename Term>
  static float total(const Term& term) {
    std::array<float, 4> sums{};
    for (int first = 0; first < kSize; first += 4) {
      for (int lane = 0; lane < 4; ++lane) sums[lane] += term(first + lane);
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  // Least squares for the levels that this grid picks. An offset cannot be positive.
  Affine refitted(Affine grid) const {
    const auto chosen = levels(grid);
    const float squares = total([&](int i) { return chosen[i] * chosen[i]; });
    const float products = total([&](int i) { return chosen[i] * values_[i]; });
    if constexpr (Format::kHasOffset) {
      const float level_sum = total([&](int i) { return chosen[i]; });
      const float value_sum = total([&](int i) { return values_[i]; });
      const float spread = kSize * squares - level_sum * level_sum;
      if (spread <= 0) return grid;
      const float scale = (kSize * products - level_sum * value_sum) / spread;
      const float offset = (value_sum - scale * level_sum) / kSize;
      if (offset <= 0) return {scale, offset};
    }
    return {products * inverse_or_zero(squares), 0};
  }

  const float* values_;
};

// The factor that gives the wish of largest size the whole number of largest size.
uint16_t factor_for(float largest, Range range) {
  return float_to_f16(largest / static_cast<float>(range.least < 0 ? range.least : range.most));
}

template <typename Format>
void search_block(const float* values, uint8_t* block) {
  using Fitter = SpanFitter<Format>;
  constexpr int kSpans = Format::kElements / Format::kScaleSpan;
  constexpr Range kRange = scale_range(Format{});
  constexpr int kMinimumReach = Format::kHasOffset ? 1 : 0;

  std::array<Affine, kSpans> wishes;
  Affine largest{0, 0};
  for (int span = 0; span < kSpans; ++span) {
    wishes[span] = Fitter(values + span * Fitter::kSize).best_grid();
    if (fabsf(wishes[span].scale) > fabsf(largest.scale)) largest.scale = wishes[span].scale;
    largest.offset = std::max(largest.offset, -wishes[span].offset);
  }
  Header header{factor_for(largest.scale, kRange), factor_for(largest.offset, kRange)};
  const float scale_unit = f16_to_float(header.scale_factor);
  const float minimum_unit = f16_to_float(header.minimum_factor);

  std::fill_n(block, Format::kBytes, 0);
  for (int span = 0; span < kSpans; ++span) {
    const Fitter fitter(values + span * Fitter::kSize);
    const auto whole_near = [&](float wish, float unit, int step) {
      return nearest_within(wish * inverse_or_zero(unit) + static_cast<float>(step), kRange);
    };
    Affine best{0, 0};
    float least_error = std::numeric_limits<float>::infinity();
    for (int scale_step = -1; scale_step <= 1; ++scale_step) {
      for (int minimum_step = -kMinimumReach; minimum_step <= kMinimumReach; ++minimum_step) {
        const float scale = whole_near(wishes[span].scale, scale_unit, scale_step);
        const float minimum = whole_near(-wishes[span].offset, minimum_unit, minimum_step);
        const Affine grid{scale * scale_unit, -minimum * minimum_unit};
        const float error = fitter.squared_error(grid);
        if (error >= least_error) continue;
        least_error = error;
        best = grid;
        header.scales[span] = static_cast<int>(scale);
        header.minima[span] = static_cast<int>(minimum);
      }
    }
    const auto levels = fitter.levels(best);
    for (int i = 0; i < Fitter::kSize; ++i) {
      write_code<Format>(block, span * Fitter::kSize + i,
                         static_cast<int>(levels[i]) + Format::kZeroPoint);
    }
  }
  write_header(Format{}, header, block);
}

}  // namespace

bool can_quantise(Type type) {
  return type_info(type).encodable || visit_format(SearchedFormats{}, type, [](auto /*format*/) {});
}

void quantise_row(Type type, std::span<const float> values, std::byte* row) {
  const bool searched = visit_format(SearchedFormats{}, type, [&]<typename Format>(Format) {
    for (size_t block = 0; block < values.size() / Format::kElements; ++block) {
      search_block<Format>(&values[block * Format::kElements],
                           reinterpret_cast<uint8_t*>(row) + block * Format::kBytes);
    }
  });
  if (!searched) encode_row(type, values, row);
}

}  // namespace outboard
