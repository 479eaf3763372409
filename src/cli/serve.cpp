#include <optional>
#include <utility>

#include "base/log.h"
#include "base/size.h"
#include "cli/command.h"
#include "cli/matmul_arguments.h"
#include "cli/stop_signals.h"
#include "device/local_devices.h"
#include "runtime/local_workspace.h"
#include "server/http/http_server.h"
#include "server/http/metrics.h"
#include "server/server.h"
#include "wire/address.h"

namespace outboard::cli {
namespace {

class Serve final : public Command {
 public:
  Usage usage() override {
    Usage usage{
        "serve",
        "Lend one of this machine's devices to clients",
        "outboard serve --device gpu --memory 20G",
        {{"listen", "HOST:PORT", "A loopback address; port 0 takes a free one", &listen_},
         {"device", "DEVICE", "auto, cpu, gpu or gpu:N", &device_},
         {"memory", "SIZE",
          "What all clients may hold together, such as 8G (default: most of what is free)",
          &memory_},
         {"http", "HOST:PORT", "Serve /healthz and /metrics there, on loopback", &http_},
         {"matmul-rocm", "PORT", "Also serve matmul clients of the rocm dialect, usually on 8098",
          &rocm_port_},
         {"matmul-vulkan", "PORT", "And of the vulkan dialect, usually on 8097", &vulkan_port_},
         matmul_.cache_option()}};
    matmul_.add_options_to(usage);
    return usage;
  }

  int run() override {
    require(is_local_device_name(device_) && device_.find(',') == std::string::npos,
            "cannot serve '{}' (from --device or OUTBOARD_DEVICE): a server lends one device of "
            "its own machine, which is auto, cpu, gpu or gpu:N",
            device_);
    const uint64_t limit = memory_.empty() ? 0 : parse_size(memory_);
    const matmul::Options matmul_options = parse_matmul_options();
    StopSignals stop_signals;

    OpenedDevice opened = open_local_device(device_);
    if (!opened.note.empty()) log::info("auto chose the CPU: {}", opened.note);
    const auto pool = std::make_shared<Engine>(std::move(opened.device), limit);
    Server server(pool, {.listen = listen_});
    std::optional<matmul::MatmulServer> matmul_server;
    if (!matmul_options.ports.empty()) {
      matmul_server.emplace([pool] { return std::make_unique<LocalWorkspace>(pool); },
                            matmul_options);
      matmul_.announce(*matmul_server, pool->device());
    }
    const auto metrics = [&] {
      return http::metrics_of(pool->memory()) +
             (matmul_server ? http::metrics_of(matmul_server->report()) : "");
    };
    std::optional<http::HttpServer> http_server;
    if (!http_.empty()) http_server.emplace(http_, metrics);
    log::info("serving {} on {}", pool->device().summary(), server.address());

    stop_signals.wait();
    log::info("stopping");
    server.stop();
    return 0;
  }

 private:
  matmul::Options parse_matmul_options() const {
    matmul::Options options = matmul_.options();
    const auto add_port = [&](matmul::Dialect dialect, const std::string& number) {
      if (!number.empty()) options.ports.push_back(matmul_.port(dialect, number));
    };
    add_port(matmul::Dialect::rocm, rocm_port_);
    add_port(matmul::Dialect::vulkan, vulkan_port_);
    return options;
  }

  std::string listen_ = wire::Address{"127.0.0.1"}.text();
  std::string device_ = "auto";
  std::string memory_;
  std::string http_;
  std::string rocm_port_;
  std::string vulkan_port_;
  MatmulArguments matmul_{"matmul-"};
};

}  // namespace

std::unique_ptr<Command> serve_command() { return std::make_unique<Serve>(); }

}  // namespace outboard::cli
