#include "client/forecast.h"

#include <cmath>

namespace outboard {
namespace {

constexpr double kBitsPerWeight = 4.9;  // Of the Q4_K_M mix.
constexpr double kBatchTokens = 512;
constexpr double kTopLogitBytes = 256 * 8;

// Depth grows with width, so parameters grow with its cube.
double typical_width(double parameters) { return 4096 * std::cbrt(parameters / 8e9); }

}  // namespace

Forecast forecast(ModelSize model, const DeviceSpeed& device,
                  const std::optional<LinkSpeed>& link) {
  const auto bytes = static_cast<double>(model.bytes);
  const double parameters = bytes * 8 / kBitsPerWeight;
  const double batch_device_seconds = 2 * parameters * kBatchTokens / device.prompt_flops;
  double batch_link_seconds = 0;
  Forecast result{.token = {.device_seconds = bytes / device.weight_bytes_per_second}};
  TokenCost& token = result.token;
  result.top_logits_token_seconds = token.device_seconds;
  if (link) {
    // llama.cpp looks tokens up on the client, and sends their embeddings.
    const double embedding_seconds =
        typical_width(parameters) * sizeof(float) / link->up_bytes_per_second;
    token.latency_seconds = link->round_trip_seconds + embedding_seconds;
    token.logit_bytes = static_cast<double>(model.vocabulary) * sizeof(float);
    token.transfer_seconds = token.logit_bytes / link->down_bytes_per_second;
    result.top_logits_token_seconds +=
        token.latency_seconds +
        std::fmin(kTopLogitBytes, token.logit_bytes) / link->down_bytes_per_second;
    batch_link_seconds = token.link_seconds() + (kBatchTokens - 1) * embedding_seconds;
    result.upload_seconds = bytes / link->up_bytes_per_second;
  }
  result.prompt_tokens_per_second = kBatchTokens / (batch_device_seconds + batch_link_seconds);
  result.link_limits_prompt = batch_link_seconds > batch_device_seconds;
  return result;
}

}  // namespace outboard
