#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/command.h"
#include "wire/address.h"
#include "wire/tokens.h"

namespace outboard::cli {

/// The options of `serve` that decide who may connect.
class ServerTokens {
 public:
  void add_options_to(Usage& usage);

  bool insecure() const { return insecure_; }
  /// Null if a port at `listen` needs no token. Otherwise the tokens that were given, or else this
  /// user's, of which the first is made here.
  std::shared_ptr<wire::TokenList> needed_at(const wire::Address& listen);
  /// Says who can connect to the server at `listen`, and how.
  void announce(const wire::Address& listen);

 private:
  std::string file_;
  bool insecure_ = false;
  std::shared_ptr<wire::TokenList> tokens_;
  std::optional<wire::Token> made_;
};

}  // namespace outboard::cli
