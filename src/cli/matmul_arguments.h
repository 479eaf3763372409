#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "server/matmul/matmul_server.h"

namespace outboard::cli {

/// The options of the matmul protocol that `matmul-server` and `serve` share.
class MatmulArguments {
 public:
  /// `prefix` goes before each option's name.
  explicit MatmulArguments(std::string prefix) : prefix_(std::move(prefix)) {}

  void add_options_to(Usage& usage);
  Option cache_option();

  /// These throw invalid_argument.
  matmul::Options options() const;
  matmul::Port port(matmul::Dialect dialect, const std::string& number) const;

  /// Logs where the server listens, and who can reach it.
  void announce(const matmul::MatmulServer& server, const DeviceInfo& device) const;

 private:
  std::string prefix_;
  std::string host_ = "127.0.0.1";
  std::string allow_;
  std::string cache_mb_ = "7000";
  std::string max_request_ = "4G";
  std::string stall_seconds_ = "60";
  bool float32_ = false;
};

}  // namespace outboard::cli
