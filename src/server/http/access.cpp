#include "server/http/access.h"

#include <arpa/inet.h>
#include <openssl/evp.h>

#include "base/error.h"
#include "server/http/message.h"
#include "wire/address.h"
#include "wire/token_keys.h"

namespace outboard::http {
namespace {

std::string password_in(std::string_view base64) {
  std::string pair(base64.size(), '\0');  // Longer than what it decodes to.
  if (EVP_DecodeBlock(reinterpret_cast<uint8_t*>(pair.data()),
                      reinterpret_cast<const uint8_t*>(base64.data()),
                      static_cast<int>(base64.size())) < 0) {
    return {};
  }
  pair = pair.substr(0, pair.find('\0'));
  const size_t colon = pair.find(':');
  return colon == std::string::npos ? "" : pair.substr(colon + 1);
}

std::string key_in(std::string_view authorization) {
  const std::string_view scheme = authorization.substr(0, authorization.find(' '));
  const size_t start = authorization.find_first_not_of(' ', scheme.size());
  if (start == std::string_view::npos) return {};
  if (same_name(scheme, "Bearer")) return std::string(authorization.substr(start));
  return same_name(scheme, "Basic") ? password_in(authorization.substr(start)) : "";
}

}  // namespace

std::optional<Viewer> identify(std::string_view authorization,
                               std::span<const wire::Token> tokens) {
  const std::string key = key_in(authorization);
  for (const wire::Token& token : tokens) {
    if (wire::same_secret(key, wire::viewing_key(token.secret)) ||
        wire::same_secret(key, token.secret)) {
      return Viewer{token.name, token.admin};
    }
  }
  return {};
}

bool names_loopback(std::string_view host) try {
  if (host.empty()) return true;  // Browsers always send one.
  const std::string name = wire::Address::parse(host).host;
  in_addr numeric{};
  return same_name(name, "localhost") || name == "::1" ||
         (name.starts_with("127.") && inet_pton(AF_INET, name.c_str(), &numeric) == 1);
} catch (const Error&) {
  return false;
}

}  // namespace outboard::http
