#pragma once

#include <chrono>
#include <string>

namespace outboard::cli {

/// A shell command of the server's owner, such as --on-release.
struct OwnerStep {
  std::string option;
  std::string command;
  std::chrono::milliseconds timeout;

  /// Runs it with the server's stdout and stderr, and none of its other files, its signal settings
  /// or its token. If it fails or outlasts the timeout, ends its whole process group and throws.
  void operator()() const;
};

}  // namespace outboard::cli
