#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/workspace.h"
#include "server/matmul/allow_list.h"
#include "server/matmul/counters.h"
#include "server/matmul/protocol.h"
#include "wire/address.h"

namespace outboard::matmul {

/// Called from many threads, for each client's first product.
using OpenWorkspace = std::function<std::unique_ptr<Workspace>()>;

struct Port {
  Dialect dialect = Dialect::rocm;
  wire::Address address;  ///< Port 0 takes a free one.
};

struct Options {
  std::vector<Port> ports;
  AllowList allow;
  uint64_t cache_bytes = uint64_t{7000} << 20;
  uint64_t max_request_bytes = uint64_t{4} << 30;  ///< For A and B together, and for C.
  bool float32 = false;                            ///< Float32 accuracy for every weight type.
  size_t max_clients = 128;                        ///< On each port.
  /// For a client that stops in the middle of a request, or of reading a reply.
  std::chrono::milliseconds stall_timeout{60'000};
};

/// Serves the matmul protocol. Each client has a workspace and a thread, and all share one cache.
class MatmulServer {
 public:
  /// Serves from the moment it returns. Throws if it cannot listen.
  MatmulServer(OpenWorkspace open_workspace, const Options& options);
  /// Closes every connection, waits for the products under way, and logs the report.
  ~MatmulServer();
  MatmulServer(const MatmulServer&) = delete;
  MatmulServer& operator=(const MatmulServer&) = delete;

  /// With the numbers that the system chose.
  std::vector<Port> ports() const;
  /// From any thread.
  Report report() const;

 private:
  class Listener;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace outboard::matmul
