// Headers that no format has yet, so that the next format is either packed right or left as it is.
#include "device/cpu/header_fields.h"

#include <gtest/gtest.h>

namespace outboard::cpu {
namespace {

TEST(HeaderFields, FindsAFactorBehindBiasedMultipliers) {
  const auto affine = [](const uint8_t* header, int span) {
    const int nibble = header[span / 2] >> (span % 2 * 4) & 15;
    return Affine{load_f16(header + 2) * static_cast<float>(nibble - 8), 0};
  };
  const auto fields = HeaderFields::find({affine, 4, 4, 1, true});
  ASSERT_TRUE(fields.has_value());
  const std::array<uint8_t, 4> header = {0xf0, 0x59, 0x34, 0x12};
  const HeaderFields::Values values = fields->split(header.data());
  EXPECT_EQ(values.factors[0], 0x1234);
  EXPECT_EQ(values.multipliers, (decltype(values.multipliers){-8, 7, 1, -3}));
  std::array<uint8_t, 4> restored{};
  fields->join(values, restored.data());
  EXPECT_EQ(restored, header);
}

TEST(HeaderFields, DeclinesAScaleThatIsNoF16) {
  const auto affine = [](const uint8_t* header, int /*span*/) {
    return Affine{bf16_to_float(load<uint16_t>(header)), 0};
  };
  EXPECT_FALSE(HeaderFields::find({affine, 2, 1, 1, false}));
}

TEST(HeaderFields, DeclinesMultipliersThatAreNotSmallIntegers) {
  const auto affine = [](const uint8_t* header, int span) {
    return Affine{load_f16(header) * (static_cast<float>(header[2 + span]) + 0.5F), 0};
  };
  EXPECT_FALSE(HeaderFields::find({affine, 4, 2, 1, true}));
}

TEST(HeaderFields, DeclinesBitsThatItCouldNotRestore) {
  const auto affine = [](const uint8_t* header, int span) {
    return Affine{load_f16(header) * static_cast<float>(header[2 + span] & 63), 0};
  };
  EXPECT_FALSE(HeaderFields::find({affine, 4, 2, 1, true}));
}

}  // namespace
}  // namespace outboard::cpu
