#include <optional>

#include "base/log.h"
#include "cli/command.h"
#include "cli/link_arguments.h"
#include "cli/matmul_arguments.h"
#include "cli/stop_signals.h"
#include "client/open_workspace.h"
#include "server/http/site.h"

namespace outboard::cli {
namespace {

class ServeMatmul final : public Command {
 public:
  Usage usage() override {
    Usage usage{"matmul-server",
                "Serve ggml-gpu-offload clients, in place of their ROCm or Vulkan server",
                "outboard matmul-server 8098 7000 --listen 0.0.0.0 --allow 192.168.1.0/24",
                {{"dialect", "rocm|vulkan", "Which server the clients were made for", &dialect_},
                 {"device", "DEVICE", "auto, cpu, gpu, gpu:N or HOST[:PORT]", &device_},
                 {"http", "HOST:PORT", "Serve /healthz and /metrics there, on loopback", &http_}}};
    arguments_.add_options_to(usage);
    usage.positionals = {
        {"port", "PORT", "8098 for rocm and 8097 for vulkan; 0 takes a free one", &port_},
        arguments_.cache_option()};
    return link_.added_to(std::move(usage));
  }

  int run() override {
    const matmul::Dialect dialect = matmul::parse_dialect(dialect_);
    if (port_.empty()) port_ = std::to_string(matmul::default_port(dialect));
    matmul::Options options = arguments_.options();
    options.ports = {arguments_.port(dialect, port_)};
    require(device_.find(',') == std::string::npos, "cannot use '{}': name one device", device_);
    link_.apply();
    StopSignals stop_signals;

    // Shows that the device works, and keeps it open while there is no client.
    const std::unique_ptr<Workspace> workspace = open_workspace(device_);
    const matmul::MatmulServer server([this] { return open_workspace(device_); }, options);
    std::optional<http::HttpServer> http_server;
    if (!http_.empty()) {
      http_server.emplace(http::HttpOptions{http::parse_http_address(http_)},
                          http::site_of(server));
      log::info("metrics at {}/metrics", http_server->url());
    }
    arguments_.announce(server, workspace->device());

    stop_signals.wait();
    log::info("stopping");
    return 0;
  }

 private:
  std::string dialect_ = "rocm";
  std::string device_ = "auto";
  std::string port_;
  std::string http_;
  MatmulArguments arguments_{""};
  LinkArguments link_;
};

}  // namespace

std::unique_ptr<Command> matmul_server_command() { return std::make_unique<ServeMatmul>(); }

}  // namespace outboard::cli
