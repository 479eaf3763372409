// The loops are written for the compiler to vectorise.
#include "wire/logit_math.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "tensor/float16.h"

#if defined(__x86_64__)
#include <immintrin.h>
#define OUTBOARD_AVX2 __attribute__((target("avx2,fma,f16c"), flatten))
#endif

namespace outboard::wire {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr size_t kBlock = 32;

float element(const std::byte* row, size_t index) {
  return load<float>(row + index * sizeof(float));
}

// Each `_in_hardware` converts as much of a row as whole vectors cover, and returns how much.
#if defined(__x86_64__)
bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

template <typename Loop>
OUTBOARD_AVX2 auto with_avx2(const Loop& loop) {
  return loop();
}

template <typename Loop>
auto vectorised(const Loop& loop) {
  return has_avx2() ? with_avx2(loop) : loop();
}

// NOLINTBEGIN(portability-simd-intrinsics): compilers do not vectorise these conversions.
OUTBOARD_AVX2 size_t narrow_with_f16c(const std::byte* row, std::byte* halves, size_t count) {
  size_t done = 0;
  for (; done + 8 <= count; done += 8) {
    const __m256 values = _mm256_loadu_ps(reinterpret_cast<const float*>(row + 4 * done));
    store(halves + 2 * done, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }
  return done;
}

OUTBOARD_AVX2 size_t widen_with_f16c(const std::byte* halves, std::byte* row, size_t count) {
  size_t done = 0;
  for (; done + 8 <= count; done += 8) {
    _mm256_storeu_ps(reinterpret_cast<float*>(row + 4 * done),
                     _mm256_cvtph_ps(load<__m128i>(halves + 2 * done)));
  }
  return done;
}
// NOLINTEND(portability-simd-intrinsics)

size_t narrow_in_hardware(const std::byte* row, std::byte* halves, size_t count) {
  return has_avx2() ? narrow_with_f16c(row, halves, count) : 0;
}

size_t widen_in_hardware(const std::byte* halves, std::byte* row, size_t count) {
  return has_avx2() ? widen_with_f16c(halves, row, count) : 0;
}
#else
template <typename Loop>
auto vectorised(const Loop& loop) {
  return loop();
}

size_t narrow_in_hardware(const std::byte*, std::byte*, size_t) { return 0; }
size_t widen_in_hardware(const std::byte*, std::byte*, size_t) { return 0; }
#endif

bool overflows_f16(const std::byte* row, size_t count) {
  constexpr float kRoundsToInfinity = 65520;
  int overflows = 0;
  for (size_t i = 0; i < count; ++i) {
    const float magnitude = std::fabs(element(row, i));
    overflows |=
        static_cast<int>(magnitude >= kRoundsToInfinity) & static_cast<int>(magnitude < kInfinity);
  }
  return overflows != 0;
}

// e^x for x <= 0, within a few millionths, and never less than e^-87.
float exponential(float x) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  const float power = (x > -87 ? x : -87) * 1.44269504F;
  const float rounded = power + kRounder;
  const float r = (power - (rounded - kRounder)) * 0.693147181F;
  const float series = 1 + r * (1 + r * (0.5F + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120)))));
  return series * std::bit_cast<float>((std::bit_cast<uint32_t>(rounded) + 127) << 23);
}

// Entry i becomes the largest of the elements i, i + groups, i + 2 groups and so on, NaN aside.
void find_group_maxima(const std::byte* row, size_t count, float* __restrict maxima,
                       size_t groups) {
  for (size_t start = 0; start < count; start += groups) {
    const size_t width = std::min(groups, count - start);
    for (size_t i = 0; i < width; ++i) {
      const float value = element(row, start + i);
      maxima[i] = value > maxima[i] ? value : maxima[i];
    }
  }
}

// Adds the values beneath `threshold` to `sums`, as e^(value - threshold), and returns a bit for
// each of the others.
uint32_t sift_block(const std::byte* block, size_t width, float threshold,
                    std::array<float, kBlock>& sums) {
  static constexpr auto kBits = [] {
    std::array<uint32_t, kBlock> bits{};
    for (size_t i = 0; i < kBlock; ++i) bits[i] = 1U << i;
    return bits;
  }();
  uint32_t others = 0;
#pragma GCC unroll 4  // Unrolled in full, it would not be vectorised as a loop.
  for (size_t i = 0; i < width; ++i) {
    const float value = element(block, i);
    const uint32_t beneath = value < threshold ? UINT32_MAX : 0;
    const float term = exponential(value - threshold);
    sums[i] += std::bit_cast<float>(std::bit_cast<uint32_t>(term) & beneath);
    others |= kBits[i] & ~beneath;
  }
  return others;
}

// The same for a row, whose other values go to `candidates`.
double sift_row(const std::byte* row, size_t count, float threshold,
                std::vector<KeptLogit>& candidates) {
  std::array<float, kBlock> sums{};
  const auto sift = [&](size_t start, size_t width) {
    uint32_t others = sift_block(row + start * sizeof(float), width, threshold, sums);
    for (; others != 0; others &= others - 1) {
      const size_t index = start + std::countr_zero(others);
      candidates.push_back({static_cast<uint32_t>(index), element(row, index)});
    }
  };
  size_t start = 0;
  for (; start + kBlock <= count; start += kBlock) sift(start, kBlock);
  sift(start, count - start);
  double total = 0;
  for (const float sum : sums) total += sum;
  return total;
}

}  // namespace

bool narrow_row(std::span<const std::byte> row, std::span<std::byte> halves) {
  const size_t count = row.size() / sizeof(float);
  if (vectorised([&] { return overflows_f16(row.data(), count); })) return false;
  for (size_t i = narrow_in_hardware(row.data(), halves.data(), count); i < count; ++i) {
    store(&halves[2 * i], float_to_f16(element(row.data(), i)));
  }
  return true;
}

void widen_row(std::span<const std::byte> halves, std::span<std::byte> row) {
  const size_t count = row.size() / sizeof(float);
  for (size_t i = widen_in_hardware(halves.data(), row.data(), count); i < count; ++i) {
    store(&row[4 * i], load_f16(&halves[2 * i]));
  }
}

void fill_row(float value, std::span<std::byte> row) {
  for (size_t i = 0; i < row.size() / sizeof(float); ++i) store(&row[4 * i], value);
}

bool TopSelector::select(std::span<const std::byte> row, size_t keep) {
  const size_t count = row.size() / sizeof(float);
  const auto last_kept = static_cast<ptrdiff_t>(keep) - 1;

  // At least `keep` values reach the keep-th largest of the groups' maxima, and seldom many more.
  maxima_.assign(std::min(count, std::max<size_t>(4 * keep, 256)), -kInfinity);
  vectorised([&] { find_group_maxima(row.data(), count, maxima_.data(), maxima_.size()); });
  std::ranges::nth_element(maxima_, maxima_.begin() + last_kept, std::greater());
  const float threshold = maxima_[last_kept];
  if (!std::isfinite(threshold)) return false;

  kept_.clear();
  double rest = vectorised([&] { return sift_row(row.data(), count, threshold, kept_); });
  if (!std::ranges::all_of(kept_, [](KeptLogit logit) { return std::isfinite(logit.value); })) {
    return false;
  }
  const auto outranks = [](KeptLogit first, KeptLogit second) {
    return first.value != second.value ? first.value > second.value : first.index < second.index;
  };
  ranked_ = kept_;
  std::ranges::nth_element(ranked_, ranked_.begin() + last_kept, outranks);
  const KeptLogit least = ranked_[last_kept];
  std::erase_if(kept_, [&](KeptLogit logit) { return outranks(least, logit); });

  const double base = least.value;
  rest *= std::exp(threshold - base);
  for (const KeptLogit logit : std::span(ranked_).subspan(keep))
    rest += std::exp(logit.value - base);
  const double mean = std::max(rest / static_cast<double>(count - keep), 1e-38);
  floor_ =
      std::min(static_cast<float>(base + std::log(mean)), std::nextafter(least.value, -kInfinity));
  return std::isfinite(floor_);
}

}  // namespace outboard::wire
