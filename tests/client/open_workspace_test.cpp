#include "client/open_workspace.h"

#include "server/loopback.h"

namespace outboard {
namespace {

using Names = std::vector<std::string>;

class OpenWorkspace : public Loopback {};

TEST_F(OpenWorkspace, AnAddressOpensAWorkspaceOnThatServer) {
  EXPECT_TRUE(works(*open_workspace(server->address())));
  EXPECT_EQ(controls.runs, 1);
}

TEST(OpenLocalWorkspace, WorkspacesOnOneDeviceShareItsPool) {
  const auto first = open_workspace("auto");
  const auto second = open_workspace(first->device().name);
  EXPECT_TRUE(works(*second));
  const uint64_t half = first->memory().total_bytes / 2 + 4096;
  first->allocate(half);
  EXPECT_TRUE(fails_with(ErrorCode::out_of_memory, {}, [&] { second->allocate(half); }));
}

TEST(OpenLocalWorkspace, AMissingGpuIsAnError) {
  EXPECT_TRUE(fails_with(ErrorCode::device_failure, {"gpu:99"}, [] { open_workspace("gpu:99"); }));
}

TEST(LinkOptions, TakeSecondsFromTheEnvironment) {
  constexpr const char* kVariable = "OUTBOARD_RECONNECT_WINDOW";
  for (const char* text : {"soon", "-1", "5s", "nan", "1e99"}) {
    setenv(kVariable, text, 1);
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_argument, {kVariable, text}, link_options_from_environment));
  }
  setenv(kVariable, "1.5", 1);
  EXPECT_EQ(link_options_from_environment().reconnect_window.count(), 1500);
  unsetenv(kVariable);
}

TEST(DeviceList, SplitsAtCommas) {
  EXPECT_EQ(split_device_list("gpu:0, [::1]:9000 ,cpu"), (Names{"gpu:0", "[::1]:9000", "cpu"}));
  EXPECT_EQ(split_device_list(" "), Names{"auto"});
  for (const char* list : {",", "cpu,", ",cpu", "cpu, ,gpu"}) {
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_argument, {"empty name"}, [&] { split_device_list(list); }));
  }
}

}  // namespace
}  // namespace outboard
