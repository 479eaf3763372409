#pragma once

#include <atomic>
#include <vector>

#include "check/random.h"
#include "client/greeting.h"

namespace outboard {

/// What becomes of one connection.
struct Fate {
  enum class Break : uint8_t {
    closed,     ///< Both sides find out.
    half_dead,  ///< The client does, and the server hears nothing more.
    silent,     ///< Neither does.
  };

  /// It breaks when so many bytes have got through in either direction.
  uint64_t bytes_up = UINT64_MAX;
  uint64_t bytes_down = UINT64_MAX;
  Break kind = Break::closed;
};

/// The client's side of the way to a real server. It must outlive the links that use it.
class SimulatedNetwork {
 public:
  explicit SimulatedNetwork(wire::Address server, uint64_t seed = 0)
      : server_(std::move(server)), random_(seed) {}

  Route route();
  /// Breaks the connections that exist, at their next transfer.
  void cut(Fate::Break kind = Fate::Break::closed);

  std::function<Fate(int connection)> fate;  ///< They are counted from 0.
  bool is_rough = false;                     ///< Transfers are short, or late.
  std::optional<std::string> secret;         ///< For TLS above the faults.
  std::atomic<bool> is_down{false};          ///< No new connection can be made.

  int connections = 0;
  int writes = 0;
  uint64_t bytes_up = 0;
  uint64_t bytes_down = 0;

 private:
  class Stream;

  wire::Address server_;
  check::Random random_;
  std::atomic<int> cuts_{0};
  std::atomic<Fate::Break> cut_kind_{};
  std::vector<std::unique_ptr<wire::ByteStream>> left_open_;
};

}  // namespace outboard
