// The secrets that a server accepts, and what each one entitles its holder to.
#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace outboard::wire {

struct Token {
  std::string name;  ///< Of its account. Fit for a log, a label and the name of a folder.
  std::string secret;
  bool admin = false;
  uint64_t quota_bytes = 0;  ///< 0 for none.
};

std::string make_secret();
/// What a secret that comes without a name stands for.
Token admin_token(std::string secret);
/// These throw invalid_argument. The message never holds the secret.
void check_secret(std::string_view secret);
void check_token_name(std::string_view name);

/// Takes a list as `add_token` leaves it, or a secret alone, which is an admin's. An Error names
/// the line.
std::vector<Token> read_tokens(const std::filesystem::path& file);
/// Makes the file if need be. Throws invalid_argument if the name is taken.
void add_token(const std::filesystem::path& file, const Token& token);
void remove_token(const std::filesystem::path& file, const std::string& name);
/// Gives a file that does not exist yet its first token, an admin's, and returns that.
std::optional<Token> add_first_token(const std::filesystem::path& file);
/// Names a server's file, as OUTBOARD_TOKEN_FILE does a client's.
inline constexpr const char* kTokenListVariable = "OUTBOARD_SERVE_TOKEN_FILE";
/// Where a server of this user keeps its tokens, unless it is told otherwise. For a user who has
/// none and can read the system service's, as root can, it is that file.
std::filesystem::path default_token_file();

/// The tokens that are valid now. Safe to use from many threads.
class TokenList {
 public:
  explicit TokenList(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}
  /// Follows the file as it changes. A change that cannot be read is logged and has no effect.
  explicit TokenList(std::filesystem::path file);

  std::vector<Token> current();
  /// The token as it stands now, with its present role and quota; nothing if it was withdrawn.
  std::optional<Token> refresh(const Token& token);

 private:
  std::mutex mutex_;
  std::filesystem::path file_;
  std::string stamp_;  // Of the file as it was last read. It differs after every change.
  std::string complaint_;
  std::vector<Token> tokens_;
};

}  // namespace outboard::wire
