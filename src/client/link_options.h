#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace outboard {

struct LinkOptions {
  /// For the connection, and again for the greeting.
  std::chrono::milliseconds connect_timeout{5'000};
  /// For any sign of life while an answer is due; then the connection counts as broken. A busy
  /// server gives one every two or three seconds.
  std::chrono::milliseconds silence_timeout{10'000};
  /// How long the client tries to get a broken connection back. 0 gives up at once.
  std::chrono::milliseconds reconnect_window{60'000};
  /// A token's, in place of the one that this user has for the server.
  std::optional<std::string> secret;
  /// What the server's log and status call this client. Empty means PROGRAM@HOST.
  std::string client_name;
};

/// The defaults, as changed by OUTBOARD_SILENCE_TIMEOUT and OUTBOARD_RECONNECT_WINDOW, in seconds,
/// and by OUTBOARD_CLIENT_NAME. Throws invalid_argument.
LinkOptions link_options_from_environment();

}  // namespace outboard
