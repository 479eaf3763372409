#include "server/http/metrics.h"

#include <fmt/core.h>

namespace outboard::http {
namespace {

// By Prometheus's convention only a counter's name ends in _total.
template <typename Number>
std::string metric(std::string_view name, std::string_view help, Number value) {
  return fmt::format("# HELP outboard_{0} {1}\n# TYPE outboard_{0} {2}\noutboard_{0} {3}\n", name,
                     help, name.ends_with("_total") ? "counter" : "gauge", value);
}

}  // namespace

std::string metrics_of(const MemoryReport& memory) {
  return metric("memory_limit_bytes", "What all clients may hold together.", memory.total_bytes) +
         metric("memory_free_bytes", "What a client could still allocate.", memory.free_bytes);
}

std::string metrics_of(const matmul::Report& report) {
  const matmul::Counters& all = report.counters;
  return metric("matmul_requests_total", "Requests.", all.requests) +
         metric("matmul_hits_total", "Requests whose weights were held.", all.hits) +
         metric("matmul_misses_total", "Requests whose weights were not held.", all.misses) +
         metric("matmul_uploads_total", "Computed requests that brought weights.", all.uploads) +
         metric("matmul_refusals_total", "Requests that were refused.", all.refusals) +
         metric("matmul_evictions_total", "Weights pushed out of the cache.", all.evictions) +
         metric("matmul_received_bytes_total", "Bytes of requests.", all.bytes_received) +
         metric("matmul_sent_bytes_total", "Bytes of replies.", all.bytes_sent) +
         metric("matmul_receive_seconds_total", "Time spent receiving.", all.receive_ms / 1000) +
         metric("matmul_gpu_seconds_total", "Device time of products.", all.gpu_ms / 1000) +
         metric("matmul_request_seconds_total", "Time from header to reply.", all.total_ms / 1000) +
         metric("matmul_cached_weights", "Weights in the cache.", report.cached_weights) +
         metric("matmul_cached_bytes", "Their size.", report.cached_bytes) +
         metric("matmul_cache_limit_bytes", "The size of the cache.", report.cache_limit_bytes);
}

}  // namespace outboard::http
