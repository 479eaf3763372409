#include "client/bottleneck.h"

#include <fmt/core.h>

#include <algorithm>

namespace outboard {
namespace {

// Loopback answers within tens of microseconds, and moves gigabytes a second.
constexpr double kNoticeableSeconds = 1e-3;
constexpr double kLoopbackBytesPerSecond = 500e6;

bool is_like_loopback(const TokenCost& cost) {
  return cost.link_seconds() < kNoticeableSeconds + cost.logit_bytes / kLoopbackBytesPerSecond;
}

double median(std::vector<TokenCost>& tokens, double TokenCost::* part) {
  const auto middle = tokens.begin() + std::ssize(tokens) / 2;
  std::ranges::nth_element(tokens, middle, {}, part);
  return (*middle).*part;
}

}  // namespace

void TokenTimer::add_logits(uint64_t bytes, bool exact, uint64_t received) {
  if (!first_logits_) {
    first_logits_ = Clock::now();
    received_by_then_ = received;
  }
  logit_bytes_ += bytes;
  logits_are_exact_ = exact;
}

// What the server did not spend of the wait, the link did.
std::optional<TokenCost> TokenTimer::finish(uint64_t received) const {
  if (!first_logits_ || !(server_seconds_ > 0)) return {};
  using Seconds = std::chrono::duration<double>;
  const Clock::time_point now = Clock::now();
  const double on_link = std::max(Seconds(now - start_).count() - server_seconds_, 0.0);
  // The bytes that came in the first burst took their time too.
  const auto bytes = static_cast<double>(logit_bytes_);
  const auto later = static_cast<double>(received - received_by_then_);
  const double scale = later > bytes / 2 ? bytes / later : 1;
  const double transfer = std::min(Seconds(now - *first_logits_).count() * scale, on_link);
  return TokenCost{server_seconds_, on_link - transfer, transfer, bytes};
}

Bottleneck bottleneck_of(const TokenCost& cost) {
  if (is_like_loopback(cost) || cost.link_seconds() <= cost.device_seconds) {
    return Bottleneck::device;
  }
  return cost.transfer_seconds > cost.latency_seconds ? Bottleneck::throughput
                                                      : Bottleneck::latency;
}

std::string remedy_for(Bottleneck bottleneck, bool logits_are_exact) {
  if (bottleneck == Bottleneck::device) {
    return "A smaller model or quantisation, or a device with faster memory, would help.";
  }
  if (bottleneck == Bottleneck::latency) {
    return "Each token needs one round trip: use a cable or a nearer server, or generate several "
           "streams at once.";
  }
  return logits_are_exact ? "`outboard run --logits top:256` sends only the likeliest tokens' "
                            "logits, and `--logits f16` sends all at half the size."
                          : "A faster link would help.";
}

std::optional<std::string> LinkWatch::observe(const TokenCost& token, bool logits_are_exact) {
  if (has_warned_) return std::nullopt;
  // A busy machine delays some tokens, and a slow link delays them all.
  if (is_like_loopback(token)) {
    tokens_.clear();
    return std::nullopt;
  }
  tokens_.push_back(token);
  if (tokens_.size() < kTokensPerVerdict) return std::nullopt;
  const TokenCost typical{
      median(tokens_, &TokenCost::device_seconds), median(tokens_, &TokenCost::latency_seconds),
      median(tokens_, &TokenCost::transfer_seconds), median(tokens_, &TokenCost::logit_bytes)};
  tokens_.clear();
  const Bottleneck bottleneck = bottleneck_of(typical);
  if (bottleneck == Bottleneck::device) return std::nullopt;
  has_warned_ = true;
  return fmt::format(
      "the link limits generation: a token takes {:.1f} ms on the device, {:.1f} ms for the round "
      "trip and {:.1f} ms for its logits to arrive. {}",
      typical.device_seconds * 1e3, typical.latency_seconds * 1e3, typical.transfer_seconds * 1e3,
      remedy_for(bottleneck, logits_are_exact));
}

}  // namespace outboard
