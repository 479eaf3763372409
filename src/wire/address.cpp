#include "wire/address.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"

namespace outboard::wire {
namespace {

bool is_host_character(unsigned char character) {
  return std::isalnum(character) != 0 ||
         std::string_view(".-_:%").find(static_cast<char>(character)) != std::string_view::npos;
}

}  // namespace

Address Address::parse(std::string_view text) {
  const auto check = [&](bool holds, std::string_view rule) {
    require(holds, "'{}' is not HOST[:PORT]: {}", text, rule);
  };
  std::string_view host;
  std::string_view rest;
  if (text.starts_with('[')) {
    const size_t close = text.find(']');
    check(close != std::string_view::npos, "the bracket is not closed");
    host = text.substr(1, close - 1);
    rest = text.substr(close + 1);
  } else {
    check(text.find("://") == std::string_view::npos, "leave out the scheme");
    check(std::ranges::count(text, ':') <= 1, "an IPv6 address goes in brackets, as in [::1]:8099");
    host = text.substr(0, text.find(':'));
    rest = text.substr(host.size());
  }
  check(!host.empty() && std::ranges::all_of(host, is_host_character),
        "the host is a name or an IP address");
  Address address{std::string(host)};
  if (rest.empty()) return address;
  const auto [end, error] = std::from_chars(rest.begin() + 1, rest.end(), address.port);
  check(rest.front() == ':' && error == std::errc() && end == rest.end(),
        "the port is a number up to 65535");
  return address;
}

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace outboard::wire
