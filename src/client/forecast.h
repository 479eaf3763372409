// What to expect of a dense model with a short context, from the speeds of a link and a device.
#pragma once

#include <optional>

#include "client/bottleneck.h"
#include "client/probe.h"

namespace outboard {

struct ModelSize {
  uint64_t bytes = 0;
  uint64_t vocabulary = 0;
};

struct Forecast {
  TokenCost token;                    ///< With exact logits.
  double top_logits_token_seconds{};  ///< With only the largest few hundred.
  double prompt_tokens_per_second{};
  bool link_limits_prompt = false;
  double upload_seconds{};
};

/// `link` is empty for a device of this machine.
Forecast forecast(ModelSize model, const DeviceSpeed& device, const std::optional<LinkSpeed>& link);

}  // namespace outboard
