// Whether a link or the device behind it limits generation, and what to do about it.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace outboard {

/// Where the time of one generated token goes.
struct TokenCost {
  double device_seconds = 0;
  double latency_seconds = 0;   ///< The round trip.
  double transfer_seconds = 0;  ///< From the logits' first byte to their last.
  double logit_bytes = 0;       ///< As they cross the link.

  double link_seconds() const { return latency_seconds + transfer_seconds; }
  double seconds() const { return device_seconds + link_seconds(); }
};

/// Takes apart one wait for a server, from when it is made. A wait for logits is a token.
class TokenTimer {
 public:
  /// `received` counts all the bytes that the connection has brought.
  void add_logits(uint64_t bytes, bool exact, uint64_t received);
  void add_server_seconds(double seconds) { server_seconds_ += seconds; }
  std::optional<TokenCost> finish(uint64_t received) const;
  bool logits_are_exact() const { return logits_are_exact_; }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
  std::optional<Clock::time_point> first_logits_;
  uint64_t received_by_then_ = 0;
  uint64_t logit_bytes_ = 0;
  bool logits_are_exact_ = true;
  double server_seconds_ = 0;
};

enum class Bottleneck : uint8_t { device, latency, throughput };

/// A link that is as quick as loopback is never to blame: there is no better one to be had.
Bottleneck bottleneck_of(const TokenCost& cost);
/// A sentence for the user.
std::string remedy_for(Bottleneck bottleneck, bool logits_are_exact);

/// Judges a link by the tokens that cross it.
class LinkWatch {
 public:
  static constexpr size_t kTokensPerVerdict = 32;

  /// Returns a warning the first time that the link has limited a whole series of tokens.
  std::optional<std::string> observe(const TokenCost& token, bool logits_are_exact);

 private:
  std::vector<TokenCost> tokens_;
  bool has_warned_ = false;
};

}  // namespace outboard
