// Which token a client shows to which server.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "wire/address.h"
#include "wire/tls.h"

namespace outboard {

/// From OUTBOARD_TOKEN_FILE or OUTBOARD_TOKEN.
std::optional<std::string> given_secret();
/// Without the blanks and line ends that pasting brings. Throws invalid_argument.
std::string parse_secret(std::string_view typed);

/// Where `outboard pair` saves tokens.
std::filesystem::path paired_servers_file();
std::optional<std::string> paired_secret(const wire::Address& server);
void save_paired_secret(const wire::Address& server, const std::string& secret);
/// Throws invalid_argument if none was saved.
void forget_paired_secret(const wire::Address& server);

/// The command that pairs with the server.
std::string pair_command_for(const wire::Address& server);

/// Makes the connections to one server.
class Dialer {
 public:
  /// Uses the given secret, or else the paired one. With neither, on this machine it tries the
  /// user's own admin token and then goes without TLS; elsewhere that takes OUTBOARD_INSECURE.
  explicit Dialer(wire::Address server) : server_(std::move(server)) {}
  Dialer(wire::Address server, std::string secret)
      : server_(std::move(server)), secret_(std::move(secret)), settled_(true) {}

  /// Connects, and secures the connection. Every later one is secured as the first was. Throws
  /// with the reason alone: wire::Unauthorised if it is of no use to try again.
  std::unique_ptr<wire::ByteStream> connect(wire::Clock::duration timeout);

 private:
  std::unique_ptr<wire::ByteStream> connect_with(const std::optional<std::string>& secret,
                                                 wire::Clock::duration timeout) const;
  std::unique_ptr<wire::ByteStream> connect_unpaired(wire::Clock::duration timeout);

  wire::Address server_;
  std::optional<std::string> secret_;
  bool settled_ = false;
};

}  // namespace outboard
