// Whether a link or the device behind it limits generation, and what to do about it.
#pragma once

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
