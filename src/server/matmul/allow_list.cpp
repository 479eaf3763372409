#include "server/matmul/allow_list.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <string>

#include "base/error.h"

namespace outboard::matmul {

AllowList AllowList::parse(std::string_view text) {
  AllowList list;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    list.networks_.push_back(parse_network(text.substr(start, end - start)));
    start = end + 1;
  }
  return list;
}

AllowList::Network AllowList::parse_network(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string host(text.substr(0, slash));
  const bool is_v6 = host.find(':') != std::string::npos;
  const unsigned width = is_v6 ? 128 : 32;
  Network network{.bits = width};
  bool valid =
      inet_pton(AF_INET6, (is_v6 ? host : "::ffff:" + host).c_str(), network.address.data()) == 1;
  if (slash != std::string_view::npos) {
    const auto [end, error] = std::from_chars(text.begin() + slash + 1, text.end(), network.bits);
    valid = valid && error == std::errc() && end == text.end() && network.bits <= width;
  }
  require(valid, "'{}' is not a network such as 192.168.1.0/24 or fd00::/8", text);
  network.bits += 128 - width;
  return network;
}

bool AllowList::admits(std::string_view host) const {
  if (empty()) return true;
  const Network peer = parse_network(host.substr(0, host.find('%')));
  return std::ranges::any_of(networks_, [&](const Network& network) {
    for (unsigned bit = 0; bit < network.bits; ++bit) {
      const unsigned difference = network.address.at(bit / 8) ^ peer.address.at(bit / 8);
      if ((difference & (0x80U >> bit % 8)) != 0) return false;
    }
    return true;
  });
}

}  // namespace outboard::matmul
