// What is derived from a token's secret. Nothing here gives away the secret, or another key.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace outboard::wire {

using Key = std::array<uint8_t, 32>;

Key pre_shared_key(std::string_view secret);

/// Tells a server which token is meant. It differs each time, so that an onlooker cannot tell
/// whether two connections have the same token.
Key make_identity(std::string_view secret);
bool is_identity_of(std::span<const uint8_t> identity, std::string_view secret);

/// Lets its holder read a server's status over HTTP, which is not encrypted, and nothing else.
std::string viewing_key(std::string_view secret);

/// Takes a time that depends only on the lengths.
bool same_secret(std::string_view first, std::string_view second);

}  // namespace outboard::wire
