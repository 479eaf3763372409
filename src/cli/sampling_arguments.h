#pragma once

#include <string>

#include "cli/command.h"
#include "models/rwkv/sampling.h"

namespace outboard::cli {

/// The options that say how tokens are picked. Both getters throw for a wrong call.
class SamplingArguments {
 public:
  Usage added_to(Usage usage);
  rwkv::Sampling sampling() const;
  /// Without `--seed`, a random one, which is logged if it matters.
  uint64_t seed() const;

 private:
  std::string temperature_;
  std::string top_k_;
  std::string top_p_;
  std::string presence_penalty_ = "0";
  std::string frequency_penalty_ = "0";
  std::string penalty_decay_ = "1";
  std::string seed_;
};

}  // namespace outboard::cli
