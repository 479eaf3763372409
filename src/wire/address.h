#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace outboard::wire {

inline constexpr uint16_t kDefaultPort = 8099;

struct Address {
  std::string host;  ///< A name or a numeric address, without brackets.
  uint16_t port = kDefaultPort;

  /// Takes HOST[:PORT], with an IPv6 address in brackets. Throws invalid_argument.
  static Address parse(std::string_view text);
  /// What `parse` takes.
  std::string text() const;
};

}  // namespace outboard::wire
