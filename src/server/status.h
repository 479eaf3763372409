#pragma once

#include <string>
#include <vector>

#include "runtime/engine_status.h"

namespace outboard {

/// Who is asking, which decides how much of the server they see.
struct Viewer {
  std::string account = "local";  ///< A token's name, or "local" without tokens.
  bool admin = true;              ///< Sees all accounts, and may release and acquire.
};

struct ClientStatus {
  uint64_t number = 0;  ///< As in the log.
  std::string name;     ///< As the client sent it: printable ASCII, and not to be trusted.
  std::string account;
  std::string peer;  ///< HOST:PORT of its latest connection.
  bool present = true;
  double absent_seconds = 0;
  bool on_device = false;
  uint64_t allocated_bytes = 0;
  uint64_t graphs_run = 0;
  uint64_t bytes_received = 0;  ///< By the server.
  uint64_t bytes_sent = 0;
  /// Over the last few seconds.
  double graphs_per_second = 0;
  double received_bytes_per_second = 0;
  double sent_bytes_per_second = 0;
  double round_trip_seconds = 0;  ///< The shortest of late; 0 while absent.
  uint64_t resumptions = 0;
};

struct ServerStatus {
  std::string release;
  double uptime_seconds = 0;
  EngineStatus engine;
  std::vector<ClientStatus> clients;  ///< By number.
};

std::string to_json(const ServerStatus& status);

}  // namespace outboard
