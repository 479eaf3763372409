#pragma once

#include <string>

#include "cli/command.h"
#include "wire/address.h"

namespace outboard::cli {

/// The options of every command that connects to a server.
class LinkArguments {
 public:
  Usage added_to(Usage usage);
  /// Puts them in the environment, where this process's links and a child's look. Call it before
  /// any thread starts.
  void apply() const;

 private:
  std::string token_file_;
  bool insecure_ = false;
};

/// The same, for a command that speaks to one server about itself.
class ServerArguments {
 public:
  Usage added_to(Usage usage);
  /// Returns the server that was named, or else OUTBOARD_DEVICE's, or else this machine's.
  wire::Address apply() const;

 private:
  LinkArguments link_;
  std::string server_;
};

}  // namespace outboard::cli
