#pragma once

#include <cstdint>
#include <string>

namespace outboard::matmul {

/// What one request, one client or the whole server has done.
struct Counters {
  uint64_t requests = 0;
  uint64_t hits = 0;       ///< Requests without B whose weights were held.
  uint64_t misses = 0;     ///< Those answered with status 2.
  uint64_t uploads = 0;    ///< Requests with B that were computed.
  uint64_t refusals = 0;   ///< Status 1 and 3.
  uint64_t evictions = 0;  ///< Weights, of any client, that these requests pushed out.
  uint64_t bytes_received = 0;
  uint64_t bytes_sent = 0;
  double receive_ms = 0;  ///< From the header to the last byte of the body.
  double gpu_ms = 0;      ///< The product alone, by the device's clock.
  double total_ms = 0;    ///< From the header to the last byte of the reply.

  Counters& operator+=(const Counters& other);
  std::string summary() const;
};

/// The server's counters, and what its cache holds now.
struct Report {
  Counters counters;
  uint64_t cached_weights = 0;
  uint64_t cached_bytes = 0;
  uint64_t cache_limit_bytes = 0;

  std::string summary() const;
};

}  // namespace outboard::matmul
