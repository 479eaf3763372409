#include "tensor/float16.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tensor/tensor.h"

namespace outboard {
namespace {

struct Format {
  int fraction_bits;
  int bias;
  float (*widen)(uint16_t);
  uint16_t (*narrow)(float);

  int infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }
  // By the definition. The pattern of infinity gives the next power of two.
  double value(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int significand = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  }
};

constexpr std::array kFormats = {Format{10, 15, [](uint16_t bits) { return f16_to_float(bits); },
                                        [](float value) { return float_to_f16(value); }},
                                 Format{7, 127, [](uint16_t bits) { return bf16_to_float(bits); },
                                        [](float value) { return float_to_bf16(value); }}};

TEST(Float16, EveryPatternWidensExactlyAndComesBack) {
  for (const Format& format : kFormats) {
    for (int bits = 0; bits < 0x10000; ++bits) {
      const int magnitude = bits & 0x7fff;
      const float wide = format.widen(bits);
      ASSERT_EQ(std::signbit(wide), bits >= 0x8000) << bits;
      ASSERT_EQ(std::isnan(wide), magnitude > format.infinity()) << bits;
      if (std::isnan(wide)) {
        ASSERT_GT(format.narrow(wide) & 0x7fff, format.infinity()) << bits;
        continue;
      }
      ASSERT_EQ(std::abs(wide), magnitude < format.infinity() ? format.value(magnitude) : HUGE_VAL);
      ASSERT_EQ(format.narrow(wide), bits);
    }
  }
}

TEST(Float16, EveryMidpointRoundsToEvenAndItsNeighboursToNearest) {
  for (const Format& format : kFormats) {
    for (int below = 0; below < format.infinity(); ++below) {
      const auto middle = static_cast<float>((format.value(below) + format.value(below + 1)) / 2);
      ASSERT_EQ(format.narrow(middle), below + below % 2);
      ASSERT_EQ(format.narrow(-middle), 0x8000 + below + below % 2);
      ASSERT_EQ(format.narrow(std::nextafter(middle, 0.0F)), below);
      ASSERT_EQ(format.narrow(std::nextafter(middle, INFINITY)), below + 1);
    }
    EXPECT_GT(format.narrow(reinterpret_bits<float>(0x7f800001)), format.infinity());
  }
}

TEST(FloatToI32, TruncatesAndSaturates) {
  EXPECT_EQ(float_to_i32(-2.9F), -2);
  EXPECT_EQ(float_to_i32(0x1p31F), INT32_MAX);
  EXPECT_EQ(float_to_i32(-INFINITY), INT32_MIN);
  EXPECT_EQ(float_to_i32(NAN), 0);
}

}  // namespace
}  // namespace outboard
