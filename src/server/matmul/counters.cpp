#include "server/matmul/counters.h"

#include <fmt/core.h>

#include "base/text.h"

namespace outboard::matmul {

Counters& Counters::operator+=(const Counters& other) {
  requests += other.requests;
  hits += other.hits;
  misses += other.misses;
  uploads += other.uploads;
  refusals += other.refusals;
  evictions += other.evictions;
  bytes_received += other.bytes_received;
  bytes_sent += other.bytes_sent;
  receive_ms += other.receive_ms;
  gpu_ms += other.gpu_ms;
  total_ms += other.total_ms;
  return *this;
}

std::string Counters::summary() const {
  return fmt::format(
      "{} requests, {} hits, {} misses, {} uploads, {} refusals, {} evictions; {} received, {} "
      "sent; receive {:.2f} ms, GPU {:.2f} ms, total {:.2f} ms",
      requests, hits, misses, uploads, refusals, evictions, format_bytes(bytes_received),
      format_bytes(bytes_sent), receive_ms, gpu_ms, total_ms);
}

std::string Report::summary() const {
  return fmt::format("{}; cache {} weights, {} of {}", counters.summary(), cached_weights,
                     format_bytes(cached_bytes), format_bytes(cache_limit_bytes));
}

}  // namespace outboard::matmul
