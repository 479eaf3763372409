#include "cli/numbers.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace outboard::cli {
namespace {

using namespace std::chrono_literals;

TEST(Duration, IsSecondsOrHasAUnit) {
  EXPECT_EQ(parse_duration("90", "it"), 90s);
  EXPECT_EQ(parse_duration("0.25s", "it"), 250ms);
  EXPECT_EQ(parse_duration("10m", "it"), 10min);
  EXPECT_EQ(parse_duration("1.5h", "it"), 90min);
  EXPECT_EQ(parse_duration("7d", "it"), 168h);
  EXPECT_EQ(parse_duration("0", "it"), 0s);
  EXPECT_EQ(parse_duration("0.0001", "it"), 1ms);  // Never 0, which turns some options off.
}

TEST(Duration, RefusesTheRest) {
  for (const char* text : {"", "h", "-1", "1,5", "1w", "nan", "inf", "99999999d"}) {
    EXPECT_THROW(parse_duration(text, "it"), Error) << text;
  }
}

}  // namespace
}  // namespace outboard::cli
