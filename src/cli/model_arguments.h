#pragma once

#include <string>

#include "cli/command.h"
#include "cli/link_arguments.h"
#include "models/rwkv/attention_cache.h"

namespace outboard::cli {

struct ModelChoice {
  std::string name;
  std::string device;
  Type weights = Type::q8_0;
  rwkv::AttentionSettings attention;
};

/// The options of every command that runs an RWKV model.
class ModelArguments {
 public:
  Usage added_to(Usage usage);
  /// Throws for a wrong call. Call it before any thread starts.
  ModelChoice apply() const;

 private:
  static constexpr rwkv::AttentionSettings kDefaults{};

  LinkArguments link_;
  std::string model_;
  std::string device_ = "auto";
  std::string weights_ = "q8_0";
  std::string chunk_size_ = std::to_string(kDefaults.chunk_size);
  std::string chosen_chunks_ = std::to_string(kDefaults.chosen_chunks);
  std::string limit_ = std::to_string(kDefaults.limit);
  std::string shrunk_;
  std::string window_;
};

}  // namespace outboard::cli
