// Who may do what on a server with tokens.
#include <algorithm>
#include <list>

#include "client/control.h"
#include "server/loopback.h"

namespace outboard {
namespace {

using namespace std::chrono_literals;

class Tokens : public Loopback {
 protected:
  Tokens() {
    start({.tokens = std::make_shared<wire::TokenList>(std::vector{owner, guest}),
           .heartbeat_interval = 20ms});
  }

  static LinkOptions as(const wire::Token& token) {
    return {.secret = token.secret, .client_name = token.name + "'s program"};
  }

  const wire::Token owner{"owner", wire::make_secret(), true};
  const wire::Token guest{"guest", wire::make_secret(), false, 1 << 20};
};

TEST_F(Tokens, WithoutAValidOneNothingIsLearntOrChanged) {
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {server->address(), "needs a token"},
                         [&] { const RemoteWorkspace workspace(address()); }));
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {server->address(), "does not know this token"},
                         [&] { request_release(address(), {}, {.secret = wire::make_secret()}); }));
  EXPECT_TRUE(server->status().clients.empty());
  EXPECT_EQ(server->status().engine.releases, 0U);
}

TEST_F(Tokens, AServerWithoutAnyIsNotTrustedWithOne) {
  start({});
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {server->address(), "does not use TLS"},
                         [&] { describe_server(address(), as(owner)); }));
}

TEST_F(Tokens, AGuestHasItsQuotaAndSeesOnlyItself) {
  RemoteWorkspace owners(address(), {}, as(owner));
  RemoteWorkspace guests(address(), {}, as(guest));
  owners.allocate(2 << 20);
  EXPECT_TRUE(fails_with(ErrorCode::out_of_memory, {}, [&] { guests.allocate(2 << 20); }));
  EXPECT_TRUE(works(guests));
  const std::string seen = query_status(address(), as(guest));
  EXPECT_NE(seen.find("guest's program"), std::string::npos);
  EXPECT_EQ(seen.find("owner"), std::string::npos) << seen;
  EXPECT_NE(query_status(address(), as(owner)).find("guest's program"), std::string::npos);
}

TEST_F(Tokens, OnlyAnAdminReleasesOrAcquires) {
  const auto is_refused = [](const std::function<void()>& call) {
    return fails_with(ErrorCode::invalid_argument, {"only an admin"}, call);
  };
  EXPECT_TRUE(is_refused([&] { request_release(address(), {}, as(guest)); }));
  request_release(address(), {}, as(owner));
  EXPECT_TRUE(is_refused([&] { request_acquire(address(), "", as(guest)); }));
  EXPECT_EQ(server->status().engine.state, DeviceState::released);
}

TEST_F(Tokens, ASessionBelongsToItsToken) {
  const auto say = [&](const wire::Token& token, wire::Purpose purpose) {
    wire::Hello hello{.purpose = purpose, .session = {1}};
    return greet_first(route_to(address(), as(token)), hello, {});
  };
  const Greeted opened = say(owner, wire::Purpose::open);
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {"no longer has"},
                         [&] { say(guest, wire::Purpose::resume); }));
  say(guest, wire::Purpose::leave);
  EXPECT_NO_THROW(say(owner, wire::Purpose::resume));
}

TEST_F(Tokens, OnesAbsentClientsDoNotDisplaceAnothers) {
  start({.tokens = std::make_shared<wire::TokenList>(std::vector{owner, guest}), .max_absent = 2});
  const auto absent = [&] {
    return std::ranges::count(server->status().clients, false, &ClientStatus::present);
  };
  uint8_t sessions = 0;
  for (const wire::Token& token : {owner, guest, guest}) {
    wire::Hello hello{.session = {++sessions}};
    greet_first(route_to(address(), as(token)), hello, {});
    ASSERT_TRUE(eventually([&] { return absent() == sessions; }));
  }
  const RemoteWorkspace newcomer(address(), {}, as(guest));
  ASSERT_TRUE(eventually([&] { return absent() == 2; }));
  EXPECT_EQ(server->status().clients.at(0).account, "owner");
}

TEST_F(Tokens, AGuestCannotTakeAllConnections) {
  ServerOptions options{.tokens = std::make_shared<wire::TokenList>(std::vector{owner, guest})};
  options.max_clients = 4;
  start(options);
  std::list<RemoteWorkspace> guests;
  for (int i = 0; i < 3; ++i) guests.emplace_back(address(), WorkspaceOptions{}, as(guest));
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {"3 of the server's 4"},
                         [&] { const RemoteWorkspace more(address(), {}, as(guest)); }));
  RemoteWorkspace owners(address(), {}, as(owner));
  EXPECT_TRUE(works(owners));
}

TEST_F(Tokens, AReleaseDropsAbsentClientsOnlyWhenAsked) {
  const RemoteWorkspace present(address(), {}, as(guest));
  wire::Hello hello{.session = {1}};
  greet_first(route_to(address(), as(guest)), hello, {});
  const auto count = [&](bool is_present) {
    return std::ranges::count(server->status().clients, is_present, &ClientStatus::present);
  };
  ASSERT_TRUE(eventually([&] { return count(false) == 1; }));
  request_release(address(), {}, as(owner));
  EXPECT_EQ(count(false), 1);
  request_release(address(), {.drop_absent = true}, as(owner));
  EXPECT_TRUE(eventually([&] { return count(false) == 0; }));
  EXPECT_EQ(count(true), 1);
}

TEST_F(Tokens, WithdrawingOneEndsItsSessions) {
  std::string folder = testing::TempDir() + "outboard-XXXXXX";
  const auto file = std::filesystem::path(mkdtemp(folder.data())) / "tokens";
  wire::add_token(file, owner);
  wire::add_token(file, guest);
  start({.tokens = std::make_shared<wire::TokenList>(file), .heartbeat_interval = 20ms});
  RemoteWorkspace workspace(address(), {}, as(guest));
  wire::remove_token(file, guest.name);
  EXPECT_TRUE(is_empty());
  EXPECT_TRUE(fails_with(ErrorCode::link_failure, {"withdrawn"}, [&] { workspace.finish(); }));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace outboard
