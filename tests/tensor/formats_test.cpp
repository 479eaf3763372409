// What the pinned ggml cannot judge.
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "tensor/convert.h"

namespace outboard {
namespace {

float from_e4m3(int bits) {
  const auto byte = static_cast<std::byte>(bits);
  float value = 0;
  decode_row(Type::f8_e4m3, &byte, {&value, 1});
  return value;
}

int to_e4m3(float value) {
  std::byte byte{};
  encode_row(Type::f8_e4m3, {&value, 1}, &byte);
  return std::to_integer<int>(byte);
}

TEST(Formats, E4M3HasItsDefinedValuesAndRoundsToEven) {
  for (int bits = 0; bits < 0x7f; ++bits) {
    const int exponent = bits / 8;
    const float value = std::ldexp(static_cast<float>(bits % 8 + (exponent > 0 ? 8 : 0)),
                                   std::max(exponent, 1) - 10);
    ASSERT_EQ(from_e4m3(bits), value);
    ASSERT_EQ(from_e4m3(0x80 + bits), -value);
    ASSERT_EQ(to_e4m3(-value), 0x80 + bits);
    if (bits == 0) continue;
    const float middle = (from_e4m3(bits - 1) + value) / 2;
    ASSERT_EQ(to_e4m3(middle), bits - bits % 2);
    ASSERT_EQ(to_e4m3(std::nextafter(middle, 0.0F)), bits - 1);
    ASSERT_EQ(to_e4m3(std::nextafter(middle, value)), bits);
  }
  EXPECT_EQ(from_e4m3(to_e4m3(-INFINITY)), -448);
  EXPECT_TRUE(std::isnan(from_e4m3(to_e4m3(NAN))));
}

TEST(Formats, PairsOfBitsCountFromMinusOne) {
  std::array<uint8_t, 18> block = {0x00, 0x38, 0b11'10'01'00};
  block.back() = 0b10'01'01'01;
  std::array<float, 64> values{};
  decode_row(Type::q2_0, std::as_bytes(std::span(block)).data(), values);
  EXPECT_EQ((std::array{values[0], values[1], values[2], values[3], values[62], values[63]}),
            (std::array{-0.5F, 0.0F, 0.5F, 1.0F, 0.0F, 0.5F}));
}

TEST(Formats, EightBitLevelsRoundTiesToEven) {
  const std::array<float, 32> values = {254, 1, 3, 5, -5};
  std::array<int8_t, 34> block{};
  encode_row(Type::q8_0, values, std::as_writable_bytes(std::span(block)).data());
  EXPECT_EQ((std::array<int, 5>{block[2], block[3], block[4], block[5], block[6]}),
            (std::array{127, 0, 2, 2, -2}));
}

}  // namespace
}  // namespace outboard
