
#include <algorithm>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/table.h"
#include "wire/token_keys.h"
#include "wire/tokens.h"

namespace outboard::cli {
namespace {

class ManageTokens final : public Command {
 public:
  Usage usage() override {
    return {"token",
            "Add, list, show or remove the tokens of this machine's server, also while it runs",
            "outboard token add ann --quota 8G",
            {{"quota", "SIZE", "add: the device memory that it may hold (default: all)", &quota_},
             {"admin", "", "add: it may release and acquire, and sees every client", &admin_},
             {"viewing-key", "", "show: the key that only reads the HTTP pages", &viewing_key_},
             {"json", "", "list: print the report as JSON", &json_},
             {"token-file", "FILE", "The server's (default: ~/.config/outboard/tokens)", &file_,
              wire::kTokenListVariable}},
            nullptr,
            {{"action", "add|list|show|remove", "add and show print the token", &action_, ""},
             {"name", "NAME", "Letters, digits, '-', '_' and '.'", &name_, ""}}};
  }

  int run() override {
    require(action_ == "add" || action_ == "list" || action_ == "show" || action_ == "remove",
            "say add, list, show or remove, as in: {}", usage().example);
    require(name_.empty() == (action_ == "list"), "token {} takes {} name", action_,
            name_.empty() ? "a" : "no");
    if (file_.empty()) file_ = wire::default_token_file();
    if (action_ == "add") add();
    if (action_ == "list") list();
    if (action_ == "show") show();
    if (action_ == "remove") wire::remove_token(file_, name_);
    return 0;
  }

 private:
  std::vector<wire::Token> tokens() const {
    return std::filesystem::exists(file_) ? wire::read_tokens(file_) : std::vector<wire::Token>{};
  }

  void add() const {
    const wire::Token token{name_, wire::make_secret(), admin_,
                            quota_.empty() ? 0 : parse_size(quota_)};
    wire::check_token_name(name_);
    // A server makes an admin token only along with the file, so its owner would be left without.
    if (!admin_ && wire::add_first_token(file_)) {
      fmt::print(stderr, "Made the token named admin too, since there was none\n");
    }
    wire::add_token(file_, token);
    fmt::print(stderr, "Added to {}. Give this to `outboard pair` on the client:\n", file_);
    fmt::print("{}\n", token.secret);
  }

  void list() const {
    Json json = Json::array();
    std::vector<Row> rows = {{"NAME", "ROLE", "QUOTA"}};
    for (const wire::Token& token : tokens()) {
      json.push_back(
          {{"name", token.name}, {"admin", token.admin}, {"quota_bytes", token.quota_bytes}});
      rows.push_back({token.name, token.admin ? "admin" : "user",
                      token.quota_bytes > 0 ? format_bytes(token.quota_bytes) : "none"});
    }
    if (json_) {
      fmt::print("{}\n", Json{{"tokens", json}}.dump(2));
    } else {
      print_rows(rows);
    }
  }

  void show() const {
    const std::vector<wire::Token> all = tokens();
    const auto found = std::ranges::find(all, name_, &wire::Token::name);
    require(found != all.end(), "{} has no token of that name", file_);
    fmt::print("{}\n", viewing_key_ ? wire::viewing_key(found->secret) : found->secret);
  }

  std::string action_;
  std::string name_;
  std::string file_;
  std::string quota_;
  bool admin_ = false;
  bool viewing_key_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> token_command() { return std::make_unique<ManageTokens>(); }

}  // namespace outboard::cli
