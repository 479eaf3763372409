#include <csignal>
#include <utility>

#include "base/log.h"
#include "cli/command.h"
#include "cli/size.h"
#include "device/local_devices.h"
#include "server/server.h"
#include "wire/address.h"

namespace outboard::cli {
namespace {

/// Holds SIGINT and SIGTERM back for `wait`. Threads inherit that, so it comes before any starts.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  /// A second signal ends the process at once.
  void wait() {
    int number = 0;
    sigwait(&signals_, &number);
    pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  }

 private:
  sigset_t signals_{};
};

class Serve final : public Command {
 public:
  Usage usage() override {
    return {"serve",
            "Lend one of this machine's devices to clients",
            "outboard serve --device gpu --memory 20G",
            {{"listen", "HOST:PORT", "A loopback address; port 0 takes a free one", &listen_},
             {"device", "DEVICE", "auto, cpu, gpu or gpu:N", &device_},
             {"memory", "SIZE",
              "What all clients may hold together, such as 8G (default: most of what is free)",
              &memory_}}};
  }

  int run() override {
    require(is_local_device_name(device_) && device_.find(',') == std::string::npos,
            "cannot serve '{}' (from --device or OUTBOARD_DEVICE): a server lends one device of "
            "its own machine, which is auto, cpu, gpu or gpu:N",
            device_);
    const uint64_t limit = memory_.empty() ? 0 : parse_size(memory_);
    StopSignals stop_signals;
    std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may go away.

    OpenedDevice opened = open_local_device(device_);
    if (!opened.note.empty()) log::info("auto chose the CPU: {}", opened.note);
    const auto pool = std::make_shared<MemoryPool>(std::move(opened.device), limit);
    Server server(pool, {.listen = listen_});
    log::info("serving {} on {}", pool->device().info().summary(), server.address());

    stop_signals.wait();
    log::info("stopping");
    server.stop();
    return 0;
  }

 private:
  std::string listen_ = wire::Address{"127.0.0.1"}.text();
  std::string device_ = "auto";
  std::string memory_;
};

}  // namespace

std::unique_ptr<Command> serve_command() { return std::make_unique<Serve>(); }

}  // namespace outboard::cli
