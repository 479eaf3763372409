#include <cstdint>

#include "base/checked.h"
#include "base/paths.h"
#include "base/portable.h"
#include "base/text.h"
#include "support/expect.h"

namespace outboard::check {
namespace {

TEST(Error, CarriesItsCodeAndFormattedMessage) {
  EXPECT_TRUE(refuses([] { fail(ErrorCode::protocol, "{} of {}", 1, "two"); }, "1 of two",
                      ErrorCode::protocol));
  EXPECT_TRUE(refuses([] { require(false, "got {}", 3); }, "got 3"));
  EXPECT_NO_THROW(require(true, "unused"));
}

TEST(Checked, ReachesTheLimitAndRefusesToPassIt) {
  EXPECT_EQ(checked_add<uint64_t>(UINT64_MAX - 1, 1), UINT64_MAX);
  EXPECT_EQ(checked_multiply<int64_t>(INT64_MAX / 7, 7), INT64_MAX);
  EXPECT_TRUE(refuses([] { checked_add<uint64_t>(UINT64_MAX, 1); }, "overflows"));
  EXPECT_TRUE(refuses([] { checked_multiply<int64_t>(1LL << 32, 1LL << 31); }, "overflows"));
}

TEST(Rounding, LeavesMultiplesAlone) {
  EXPECT_EQ(round_up(0, 8), 0);
  EXPECT_EQ(round_up(8, 8), 8);
  EXPECT_EQ(round_up(9, 8), 16);
  EXPECT_EQ(divide_up(9, 8), 2);
}

TEST(FormatBytes, ChoosesTheUnit) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1024), "1.0 KiB");
  EXPECT_EQ(format_bytes(uint64_t{7} << 29), "3.5 GiB");
  EXPECT_EQ(format_bytes(UINT64_MAX), "16.0 EiB");
}

TEST(Paths, LibrariesLieBesideThePrograms) {
  EXPECT_EQ(library_folder().filename(), "lib");
  EXPECT_TRUE(std::filesystem::exists(library_folder().parent_path() / "bin" / "base_test"));
}

}  // namespace
}  // namespace outboard::check
