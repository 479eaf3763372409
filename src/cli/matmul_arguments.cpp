#include "cli/matmul_arguments.h"

#include "base/log.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/numbers.h"
#include "graph/validate.h"
#include "wire/tcp.h"

namespace outboard::cli {

void MatmulArguments::add_options_to(Usage& usage) {
  usage.options.insert(
      usage.options.end(),
      {{prefix_ + "listen", "HOST", "Where matmul clients connect; 0.0.0.0 is everywhere", &host_},
       {prefix_ + "allow", "CIDR[,...]", "The only networks they may come from", &allow_},
       {prefix_ + "float32", "", "Float32 accuracy for every weight type; slower", &float32_},
       {prefix_ + "max-request", "SIZE", "The largest request, and result", &max_request_},
       {prefix_ + "stall-timeout", "SECONDS", "Drop a client that stops this long in mid-request",
        &stall_seconds_}});
}

Option MatmulArguments::cache_option() {
  return {prefix_ + "cache-mb", "MIB", "Weights kept for all matmul clients together", &cache_mb_};
}

matmul::Options MatmulArguments::options() const {
  const uint64_t max_request = parse_size(max_request_);
  require(max_request <= kMaxStorageBytes, "the request limit is at most {}",
          format_bytes(kMaxStorageBytes));
  return {.allow = matmul::AllowList::parse(allow_),
          .cache_bytes = parse_number(cache_mb_, "the cache size in MiB", 0, UINT32_MAX) << 20,
          .max_request_bytes = max_request,
          .float32 = float32_,
          .stall_timeout =
              std::chrono::seconds(parse_number(stall_seconds_, "the stall timeout", 1, 86'400))};
}

// A port in the host is refused: OUTBOARD_LISTEN may have been set for `serve`, and must not open
// this protocol by accident.
matmul::Port MatmulArguments::port(matmul::Dialect dialect, const std::string& number) const {
  require(host_.ends_with(']') || host_.find(':') == std::string::npos,
          "--{}listen takes a host without a port, and IPv6 in brackets, not '{}'", prefix_, host_);
  wire::Address address = wire::Address::parse(host_);
  address.port = static_cast<uint16_t>(parse_number(number, "a port", 0, UINT16_MAX));
  return {dialect, address};
}

void MatmulArguments::announce(const matmul::MatmulServer& server, const DeviceInfo& device) const {
  for (const matmul::Port& port : server.ports()) {
    const bool loopback = wire::is_loopback(port.address);
    std::string reach = allow_.empty() ? "anyone who can reach it" : allow_;
    if (loopback) {
      reach = fmt::format(
          "this machine only, since it has no authentication; open it with --{0}listen 0.0.0.0 "
          "--{0}allow CIDR",
          prefix_);
    }
    log::info("matmul protocol ({}) at {} with {} and a cache of {}, for {}",
              matmul::name_of(port.dialect), port.address.text(), device.summary(),
              format_bytes(server.report().cache_limit_bytes), reach);
    if (!loopback && allow_.empty()) {
      log::warn("the matmul protocol has no authentication: limit it with --{}allow CIDR", prefix_);
    }
  }
}

}  // namespace outboard::cli
