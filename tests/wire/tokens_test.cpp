#include "wire/tokens.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "wire/expect_error.h"
#include "wire/token_keys.h"

namespace outboard::wire {
namespace {

namespace fs = std::filesystem;

class Tokens : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "tokens-XXXXXX";
    file = fs::path(mkdtemp(pattern.data())) / "tokens";
  }
  void TearDown() override { fs::remove_all(file.parent_path()); }

  void save(const std::string& text) {
    std::ofstream(file) << text;
    fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  }
  std::string text() const { return (std::ostringstream() << std::ifstream(file).rdbuf()).str(); }

  fs::path file;
  const std::string secret = "ob-0123456789abcdefghjkmnpqrstvwxyz";
};

TEST_F(Tokens, TheFirstIsAnAdminsAndOnlyItsOwnerCanReadIt) {
  const std::optional<Token> made = add_first_token(file);
  EXPECT_FALSE(add_first_token(file));
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  ASSERT_EQ(read_tokens(file).size(), 1);
  EXPECT_EQ(read_tokens(file)[0].secret, made->secret);
  EXPECT_TRUE(read_tokens(file)[0].admin);
}

TEST_F(Tokens, AFileFromAnEditorIsReadAndKeepsItsComments) {
  save("\xEF\xBB\xBF# mine\r\n\r\n version  1\r\nann\tUser\xC2\xA0 1.5 GiB " + secret +
       " # laptop");
  add_token(file, {"version", make_secret(), false, 1'000'000'001});
  const std::vector<Token> tokens = read_tokens(file);
  ASSERT_EQ(tokens.size(), 2);
  EXPECT_EQ(tokens[0].secret, secret);
  EXPECT_FALSE(tokens[0].admin);
  EXPECT_EQ(tokens[0].quota_bytes, 3 << 29);
  EXPECT_EQ(tokens[1].quota_bytes, 1'000'000'001);
  remove_token(file, "version");
  EXPECT_EQ(read_tokens(file).size(), 1);
  EXPECT_TRUE(text().starts_with("# mine\n") && text().ends_with("# laptop\n"));
}

TEST_F(Tokens, AMistakeNamesItsLineAndNeverTheSecret) {
  const std::string good = "ann user none " + secret + "\n";
  const std::string one = "version 1\n" + good;
  const std::string other = "b" + good;
  for (const auto& [body, words] : std::vector<std::pair<std::string, std::string>>{
           {"version 2\n", "line 1: the format is version 2"},
           {good, "line 1: the first line"},
           {"version 1\n" + secret, "line 2: expected NAME"},
           {"version 1\nann root none " + secret, "line 2: the role"},
           {"version 1\nann user " + secret + " " + secret, "line 2: the quota"},
           {"version 1\n../ann user none " + secret, "line 2: a token's name"},
           {"version 1\nann user none short", "line 2: a token has 20"},
           {one + good, "line 3: there is a token named ann"},
           {one + other, "line 3: bann has the same token"},
           {std::string("v\0e\0", 4), "UTF-8"},
           {"", "is empty"}}) {
    save(body);
    const auto result =
        fails_with(ErrorCode::invalid_argument, {words}, [&] { read_tokens(file); });
    EXPECT_TRUE(result);
    EXPECT_EQ(std::string(result.message()).find(secret), std::string::npos);
  }
}

TEST_F(Tokens, AListFollowsItsFileButNotIntoAMistake) {
  const Token admin = *add_first_token(file);
  TokenList list(file);
  const Token guest{"guest", secret};
  add_token(file, guest);
  EXPECT_TRUE(list.refresh(guest));
  remove_token(file, "guest");
  add_token(file, {"guest", make_secret()});
  EXPECT_FALSE(list.refresh(guest));
  save("nonsense here");
  EXPECT_TRUE(list.refresh(admin));
}

// Computed with Python's hmac module. A change would part every client from its server.
TEST_F(Tokens, DerivedKeysNeverChange) {
  EXPECT_EQ(viewing_key(secret), "view-3cccddaf80027d64741e5ed82e4f15bf");
  EXPECT_EQ(pre_shared_key(secret)[0] << 8 | pre_shared_key(secret)[1], 0x73ee);
}

}  // namespace
}  // namespace outboard::wire
