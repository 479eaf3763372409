#include "base/file.h"

#include <array>
#include <system_error>

#include "formats/scratch_folder.h"
#include "support/expect.h"

namespace outboard {
namespace {

namespace fs = std::filesystem;

std::string start_of_file(const fs::path& path) {
  std::array<char, 64> text{};
  return {text.data(), File(path, O_RDONLY).read(std::as_writable_bytes(std::span(text)))};
}

int64_t count_entries(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

TEST(File, FailsInTheWayThatWasAskedFor) {
  const formats::ScratchFolder folder;
  const fs::path missing = folder.path() / "missing";
  EXPECT_TRUE(check::refuses([&] { File(missing, O_RDONLY).size(); }, "missing: No such file"));
  EXPECT_THROW(File(missing, O_RDONLY, {.failure = std::nullopt}), std::system_error);
  EXPECT_FALSE(File::open_if_present(missing, O_RDONLY));
  EXPECT_TRUE(check::refuses([&] { File::open_if_present(folder.path(), O_WRONLY); }, "directory"));
}

TEST(DraftFile, ChangesNothingUntilItIsPublished) {
  const formats::ScratchFolder folder;
  const fs::path target = folder.write("target", "old");
  DraftFile(target).file().write("given up");
  DraftFile draft(target, {.mode = 0600});
  draft.file().write("new");
  EXPECT_EQ(start_of_file(target), "old");
  draft.publish();
  EXPECT_EQ(start_of_file(target), "new");
  EXPECT_EQ(fs::status(target).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(count_entries(folder.path()), 1);
}

TEST(DraftFile, OnlyTheFirstOfTwoTakesANewName) {
  const formats::ScratchFolder folder;
  const fs::path target = folder.path() / "target";
  {
    DraftFile first(target);
    DraftFile second(target);
    first.file().write("first");
    second.file().write("second");
    EXPECT_TRUE(first.publish_if_new());
    EXPECT_FALSE(second.publish_if_new());
  }
  EXPECT_EQ(start_of_file(target), "first");
  EXPECT_EQ(count_entries(folder.path()), 1);
}

}  // namespace
}  // namespace outboard
