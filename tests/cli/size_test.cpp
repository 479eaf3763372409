#include "base/size.h"

#include "wire/expect_error.h"

namespace outboard::cli {
namespace {

TEST(Size, TakesBinaryAndDecimalUnits) {
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_size("8G"), uint64_t{8} << 30);
  EXPECT_EQ(parse_size("512MiB"), uint64_t{512} << 20);
  EXPECT_EQ(parse_size("1.5 gib"), uint64_t{3} << 29);
  EXPECT_EQ(parse_size("2T"), uint64_t{2} << 40);
  EXPECT_EQ(parse_size("8GB"), 8'000'000'000U);
}

TEST(Size, RejectsTheRest) {
  for (const char* text : {"", "G", "0", "-1G", "8X", "8GG", "1e3", "nan", "inf", "99999999T"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {text}, [&] { parse_size(text); })) << text;
  }
}

}  // namespace
}  // namespace outboard::cli
