#include "client/credentials.h"

#include <strings.h>

#include <algorithm>
#include <cstdlib>

#include "base/environment.h"
#include "base/log.h"
#include "base/user_folders.h"
#include "wire/secret_file.h"
#include "wire/tcp.h"

namespace outboard {
namespace {

using wire::SecretFile;

constexpr std::string_view kPairedFileComment =
    "# The servers that `outboard pair` was run for. Each line is: HOST:PORT TOKEN";

// Of a server's list, the first admin's.
std::optional<std::string> secret_in(const std::filesystem::path& file) {
  const std::vector<wire::Token> tokens = wire::read_tokens(file);
  const auto admin = std::ranges::find_if(tokens, &wire::Token::admin);
  return admin != tokens.end() ? std::optional(admin->secret) : std::nullopt;
}

// Nobody asked for this token, so nothing about it is an error.
std::optional<std::string> own_admin_secret() try {
  const std::filesystem::path file = wire::default_token_file();
  return std::filesystem::exists(file) ? secret_in(file) : std::nullopt;
} catch (const std::exception& error) {
  log::debug("not using this user's admin token: {}", error.what());
  return {};
}

bool is_line_for(const wire::Address& server, const SecretFile::Words& words) {
  require(words.size() == 2, "expected HOST:PORT TOKEN");
  wire::check_secret(words[1]);
  const wire::Address listed = wire::Address::parse(words[0]);
  return listed.port == server.port && strcasecmp(listed.host.c_str(), server.host.c_str()) == 0;
}

std::optional<std::string> secret_for(const wire::Address& server, const SecretFile& file) {
  std::optional<std::string> secret;
  file.for_each([&](const SecretFile::Words& words) {
    if (is_line_for(server, words)) secret = words[1];
  });
  return secret;
}

bool erase_server(const wire::Address& server, SecretFile& file) {
  return secret_for(server, file) &&
         file.erase_if([&](const SecretFile::Words& words) { return is_line_for(server, words); });
}

void check_plain(wire::TcpConnection& connection, const wire::Address& server) {
  if (connection.stays_on_this_machine() || environment_flag("OUTBOARD_INSECURE")) return;
  throw wire::Unauthorised(
      fmt::format("there is no token for it. If it was started with --insecure, say so here too. "
                  "Otherwise run: {}",
                  pair_command_for(server)));
}

}  // namespace

std::optional<std::string> given_secret() {
  if (const char* file = std::getenv("OUTBOARD_TOKEN_FILE"); file != nullptr && *file != 0) {
    const std::optional<std::string> secret = secret_in(file);
    require(secret.has_value(), "{} lists no admin token", file);
    return secret;
  }
  const char* value = std::getenv("OUTBOARD_TOKEN");
  if (value == nullptr || *value == 0) return {};
  try {
    return parse_secret(value);
  } catch (const Error& error) {
    fail(error.code(), "OUTBOARD_TOKEN: {}", error.what());
  }
}

std::string parse_secret(std::string_view typed) {
  constexpr std::string_view kBlank = " \t\r\n";
  typed.remove_prefix(std::min(typed.find_first_not_of(kBlank), typed.size()));
  typed = typed.substr(0, typed.find_last_not_of(kBlank) + 1);
  wire::check_secret(typed);
  return std::string(typed);
}

std::filesystem::path paired_servers_file() { return user_config_folder() / "servers"; }

std::optional<std::string> paired_secret(const wire::Address& server) {
  std::filesystem::path file;
  try {
    file = paired_servers_file();
  } catch (const Error&) {
    return {};  // A user without a home has paired with nobody.
  }
  std::error_code out_of_reach;
  if (!std::filesystem::exists(file, out_of_reach)) return {};
  return secret_for(server, SecretFile(file));
}

void save_paired_secret(const wire::Address& server, const std::string& secret) {
  SecretFile::edit(paired_servers_file(), kPairedFileComment, [&](SecretFile& file) {
    erase_server(server, file);
    file.append(server.text() + ' ' + secret);
  });
}

void forget_paired_secret(const wire::Address& server) {
  SecretFile::edit(paired_servers_file(), kPairedFileComment, [&](SecretFile& file) {
    require(erase_server(server, file), "no token is saved for {}", server.text());
  });
}

std::string pair_command_for(const wire::Address& server) {
  const std::string address = server.text();
  return "outboard pair " +
         (server.port == wire::kDefaultPort ? address.substr(0, address.rfind(':')) : address);
}

std::unique_ptr<wire::ByteStream> Dialer::connect(wire::Clock::duration timeout) {
  if (!settled_) {
    secret_ = given_secret();
    if (!secret_) secret_ = paired_secret(server_);
    if (!secret_) return connect_unpaired(timeout);
    settled_ = true;
  }
  if (!secret_) return connect_with({}, timeout);
  try {
    return connect_with(secret_, timeout);
  } catch (const wire::NotTls&) {
    throw wire::Unauthorised(fmt::format(
        "it does not use TLS, so it cannot prove that it knows the token. If that is as it should "
        "be, unset OUTBOARD_TOKEN and OUTBOARD_TOKEN_FILE, and run: outboard pair --forget {}",
        server_.text()));
  } catch (const wire::Unauthorised& error) {
    throw wire::Unauthorised(
        fmt::format("{}. To use another, run: {}", error.what(), pair_command_for(server_)));
  }
}

std::unique_ptr<wire::ByteStream> Dialer::connect_with(const std::optional<std::string>& secret,
                                                       wire::Clock::duration timeout) const {
  std::unique_ptr<wire::TcpConnection> connection = wire::connect_tcp(server_, timeout);
  if (!secret) check_plain(*connection, server_);
  std::unique_ptr<wire::ByteStream> stream = std::move(connection);
  if (secret) wire::connect_tls(stream, *secret, wire::Clock::now() + timeout);
  return stream;
}

// Another machine is never shown the admin token: it could pass the handshake on to our own server.
std::unique_ptr<wire::ByteStream> Dialer::connect_unpaired(wire::Clock::duration timeout) {
  std::unique_ptr<wire::TcpConnection> connection = wire::connect_tcp(server_, timeout);
  const auto own = connection->stays_on_this_machine() ? own_admin_secret() : std::nullopt;
  check_plain(*connection, server_);
  std::unique_ptr<wire::ByteStream> stream = std::move(connection);
  try {
    if (own) wire::connect_tls(stream, *own, wire::Clock::now() + timeout);
    secret_ = own;
  } catch (const wire::Unauthorised&) {
    stream = connect_with({}, timeout);  // It is not this user's server, or has no tokens.
  }
  settled_ = true;
  return stream;
}

}  // namespace outboard
