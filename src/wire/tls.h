// TLS 1.3 keyed by a token. Each side proves that it holds the token; there are no certificates.
//
// A secured stream keeps ByteStream's rules, and asks one thing more: bytes that `send_some` did
// not take must be the next that are offered.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "wire/byte_stream.h"
#include "wire/tokens.h"

namespace outboard::wire {

/// The two sides have no token in common. Trying again will not help.
class Unauthorised : public Error {
 public:
  explicit Unauthorised(const std::string& message) : Error(ErrorCode::link_failure, message) {}
};

/// The peer's first byte was not TLS.
class NotTls : public Unauthorised {
 public:
  using Unauthorised::Unauthorised;
};

// On success these replace `stream` by a secured one that owns it, so a pointer to the old stream
// stays good for `interrupt`. Otherwise they throw link_failure with the reason alone, and leave
// `stream` in place. After NotTls nothing has been sent by a server, which can still say why it
// refuses; some of the peer's bytes have been read.

void connect_tls(std::unique_ptr<ByteStream>& stream, std::string_view secret,
                 Clock::time_point deadline);
/// Returns the token that the client holds.
Token accept_tls(std::unique_ptr<ByteStream>& stream, std::span<const Token> tokens,
                 Clock::time_point deadline);

}  // namespace outboard::wire
