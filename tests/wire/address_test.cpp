#include "wire/address.h"

#include "wire/expect_error.h"

namespace outboard::wire {
namespace {

TEST(Address, ReadsNamesAndBothKindsOfNumber) {
  EXPECT_EQ(Address::parse("gpu-box").text(), "gpu-box:8099");
  EXPECT_EQ(Address::parse("127.0.0.1:0").port, 0);
  EXPECT_EQ(Address::parse("box.example:65535").port, 65535);
  EXPECT_EQ(Address::parse("[::1]").text(), "[::1]:8099");
  EXPECT_EQ(Address::parse("[fe80::1%eth0]:9").host, "fe80::1%eth0");
}

TEST(Address, SaysWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "host"},        {":80", "host"},           {"a b", "host"},
      {"[]", "host"},      {"box:", "port"},          {"box:65536", "port"},
      {"box:-1", "port"},  {"box:80x", "port"},       {"[::1]80", "port"},
      {"::1", "brackets"}, {"[::1:80", "not closed"}, {"tcp://box", "scheme"}};
  for (const auto& entry : cases) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {entry.first, entry.second},
                           [&] { Address::parse(entry.first); }));
  }
}

}  // namespace
}  // namespace outboard::wire
