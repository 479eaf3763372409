#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace outboard::matmul {

/// The networks from which clients may connect. An empty list admits everybody.
class AllowList {
 public:
  /// Takes ADDRESS[/BITS][,...] in IPv4 or IPv6. Throws invalid_argument.
  static AllowList parse(std::string_view text);

  bool empty() const { return networks_.empty(); }
  /// `host` is a numeric address.
  bool admits(std::string_view host) const;

 private:
  /// IPv4 is held in its IPv6 form, which is also how a socket of both families reports it.
  struct Network {
    std::array<uint8_t, 16> address{};
    unsigned bits = 0;
  };

  static Network parse_network(std::string_view text);

  std::vector<Network> networks_;
};

}  // namespace outboard::matmul
