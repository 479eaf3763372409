#include "wire/tokens.h"

#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/size.h"
#include "base/user_folders.h"
#include "wire/secret_file.h"

namespace outboard::wire {
namespace {

// Whoever records a handshake can test guesses against it at leisure.
constexpr size_t kMinSecretLength = 20;
constexpr size_t kMaxSecretLength = 256;
constexpr size_t kMaxNameLength = 40;

// Where the systemd unit in packaging/ keeps them.
constexpr const char* kServiceTokenFile = "/var/lib/outboard/tokens";

constexpr std::string_view kTokenFileComment =
    "# The tokens that `outboard serve` accepts. A change takes effect at once.\n"
    "# Each line is: NAME, admin or user, a memory quota such as 8G or none, TOKEN";

std::string in_lower_case(std::string word) {
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return word;
}

// In the largest unit that loses nothing.
std::string quota_text(uint64_t bytes) {
  if (bytes == 0) return "none";
  std::string_view unit;
  for (const std::string_view next : {"K", "M", "G", "T"}) {
    if (bytes % 1024 != 0) break;
    bytes /= 1024;
    unit = next;
  }
  return fmt::format("{}{}", bytes, unit);
}

// No message repeats a word: in a line that is out of order, any of them may be the secret.
uint64_t parse_quota(const std::string& text) try {
  return in_lower_case(text) == "none" ? 0 : parse_size(text);
} catch (const Error&) {
  fail(ErrorCode::invalid_argument, "the quota must be a size such as 8G, or none");
}

Token parse_token(const SecretFile::Words& words) {
  require(words.size() == 4 || words.size() == 5, "expected NAME ROLE QUOTA TOKEN");
  const std::string role = in_lower_case(words[1]);
  require(role == "admin" || role == "user", "the role must be admin or user");
  const std::string quota = words.size() == 5 ? words[2] + ' ' + words[3] : words[2];
  check_token_name(words.front());
  check_secret(words.back());
  return {words.front(), words.back(), role == "admin", parse_quota(quota)};
}

void check_new(const Token& token, const std::vector<Token>& others) {
  for (const Token& other : others) {
    require(other.name != token.name, "there is a token named {} already", token.name);
    require(other.secret != token.secret, "{} has the same token as {}", token.name, other.name);
  }
}

std::vector<Token> tokens_in(const SecretFile& file) {
  std::vector<Token> tokens;
  file.for_each([&](const SecretFile::Words& words) {
    Token token = parse_token(words);
    check_new(token, tokens);
    tokens.push_back(std::move(token));
  });
  return tokens;
}

std::string line_for(const Token& token) {
  return fmt::format("{:12} {:6} {:7} {}", token.name, token.admin ? "admin" : "user",
                     quota_text(token.quota_bytes), token.secret);
}

std::string stamp_of(const std::filesystem::path& file) {
  struct stat about{};
  return stat(file.c_str(), &about) == 0 ? change_stamp(about) : "missing";
}

}  // namespace

std::string make_secret() {
  constexpr std::string_view kDigits =
      "0123456789abcdefghjkmnpqrstvwxyz";  // None looks like another.
  std::array<uint8_t, 32> random{};
  if (RAND_priv_bytes(random.data(), random.size()) != 1) {
    fail(ErrorCode::unsupported, "the system gives no random numbers");
  }
  std::string secret = "ob-";
  for (const uint8_t byte : random) secret += kDigits[byte % kDigits.size()];
  return secret;
}

Token admin_token(std::string secret) {
  check_secret(secret);
  return {"admin", std::move(secret), /*admin=*/true};
}

void check_secret(std::string_view secret) {
  const auto allowed = [](char letter) {
    return letter > ' ' && letter <= '~' && letter != '"' && letter != '\'' && letter != '#';
  };
  require(std::ranges::all_of(secret, allowed), "a token is ASCII without spaces, quotes or '#'");
  require(secret.size() >= kMinSecretLength && secret.size() <= kMaxSecretLength,
          "a token has {} to {} characters, and this one has {}", kMinSecretLength,
          kMaxSecretLength, secret.size());
}

void check_token_name(std::string_view name) {
  const auto allowed = [](unsigned char letter) {
    return letter < 128 &&
           (std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.');
  };
  require(!name.empty() && name.size() <= kMaxNameLength && !name.starts_with('.') &&
              std::ranges::all_of(name, allowed),
          "a token's name has up to {} ASCII letters, digits, '-', '_' and '.', and no '.' first",
          kMaxNameLength);
}

std::vector<Token> read_tokens(const std::filesystem::path& file) {
  const SecretFile text(file);
  require(!text.empty(), "{} is empty", file.string());  // An editor may be half-way through.
  const std::string lone = text.lone_word();
  if (lone.empty()) return tokens_in(text);
  try {
    return {admin_token(lone)};
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", file.string(), error.what());
  }
}

void add_token(const std::filesystem::path& file, const Token& token) {
  check_token_name(token.name);
  check_secret(token.secret);
  SecretFile::edit(file, kTokenFileComment, [&](SecretFile& text) {
    check_new(token, tokens_in(text));
    text.append(line_for(token));
  });
}

void remove_token(const std::filesystem::path& file, const std::string& name) {
  SecretFile::edit(file, kTokenFileComment, [&](SecretFile& text) {
    require(text.erase_if([&](const SecretFile::Words& words) { return words.front() == name; }),
            "{} has no token of that name", file.string());
    tokens_in(text);  // A server would not take the change from a file that it cannot read.
  });
}

std::optional<Token> add_first_token(const std::filesystem::path& file) {
  if (std::filesystem::exists(file)) return {};
  std::optional<Token> made;
  SecretFile::edit(file, kTokenFileComment, [&](SecretFile& text) {
    if (!tokens_in(text).empty()) return;  // Another server came first.
    made = admin_token(make_secret());
    text.append(line_for(*made));
  });
  return made;
}

std::filesystem::path default_token_file() {
  const char* chosen = std::getenv(kTokenListVariable);
  if (chosen != nullptr && *chosen != 0) return chosen;
  std::filesystem::path own = user_config_folder() / "tokens";
  const bool use_service = std::getenv("XDG_CONFIG_HOME") == nullptr &&
                           access(own.c_str(), F_OK) != 0 && access(kServiceTokenFile, R_OK) == 0;
  return use_service ? kServiceTokenFile : own;
}

TokenList::TokenList(std::filesystem::path file)
    : file_(std::move(file)), stamp_(stamp_of(file_)), tokens_(read_tokens(file_)) {
  if (!std::filesystem::is_regular_file(file_)) file_.clear();  // A pipe is read only once.
}

std::vector<Token> TokenList::current() {
  const std::lock_guard lock(mutex_);
  if (file_.empty()) return tokens_;
  if (const std::string stamp = stamp_of(file_); stamp != stamp_) {
    try {
      tokens_ = read_tokens(file_);
      stamp_ = stamp;
      complaint_.clear();
      log::info("{} has changed: {} tokens are valid", file_.string(), tokens_.size());
    } catch (const Error& error) {
      // It is read again each time, since the failure may pass.
      if (complaint_ != error.what()) log::error("the tokens stay as they were: {}", error.what());
      complaint_ = error.what();
    }
  }
  return tokens_;
}

std::optional<Token> TokenList::refresh(const Token& token) {
  for (Token& valid : current()) {
    if (valid.name == token.name && valid.secret == token.secret) return std::move(valid);
  }
  return {};
}

}  // namespace outboard::wire
