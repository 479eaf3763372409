#include "server/matmul/matmul_server.h"

#include <list>
#include <utility>

#include "base/log.h"
#include "server/matmul/connection.h"

namespace outboard::matmul {
namespace {

using namespace std::chrono_literals;

constexpr auto kClearingInterval = 1s;
constexpr auto kPauseAfterFailedAccept = 100ms;

}  // namespace

/// One port. Its thread accepts connections and clears away those that have ended.
class MatmulServer::Listener {
 public:
  Listener(const Port& port, Service& service)
      : service_(service),
        dialect_(port.dialect),
        listener_(port.address),
        thread_([this] { run(); }) {}

  ~Listener() {
    stopping_ = true;
    listener_.interrupt();
    thread_.join();
  }

  Port port() const { return {dialect_, listener_.address()}; }

 private:
  void run() {
    while (!stopping_) {
      try {
        auto accepted = listener_.accept(kClearingInterval);
        connections_.remove_if([](const Connection& connection) { return connection.finished(); });
        if (accepted.stream) admit(std::move(accepted));
      } catch (const std::exception& error) {
        log::warn("{}", error.what());
        std::this_thread::sleep_for(kPauseAfterFailedAccept);
      }
    }
    for (Connection& connection : connections_) connection.interrupt();
    connections_.clear();
  }

  // The protocol has no greeting in which to say why, so a refused peer is simply closed.
  void admit(wire::TcpListener::Accepted accepted) {
    const Options& options = service_.options();
    if (!options.allow.admits(accepted.peer.host)) {
      log::warn("refusing {}: it is not in an allowed network", accepted.peer.text());
    } else if (connections_.size() >= options.max_clients) {
      log::warn("refusing {}: all of the port's {} connections are in use", accepted.peer.text(),
                options.max_clients);
    } else {
      connections_.emplace_back(std::move(accepted), dialect_, service_);
    }
  }

  Service& service_;
  Dialect dialect_;
  wire::TcpListener listener_;
  std::list<Connection> connections_;
  std::atomic<bool> stopping_{false};
  std::thread thread_;  // Last, since it uses the rest.
};

struct MatmulServer::State {
  State(OpenWorkspace open_workspace, const Options& options)
      : service(std::move(open_workspace), options) {
    for (const Port& port : options.ports) listeners.emplace_back(port, service);
  }

  Service service;
  std::list<Listener> listeners;
};

MatmulServer::MatmulServer(OpenWorkspace open_workspace, const Options& options)
    : state_(std::make_unique<State>(std::move(open_workspace), options)) {}

MatmulServer::~MatmulServer() {
  Report last = report();  // The cache empties as the clients go.
  state_->listeners.clear();
  last.counters = report().counters;
  log::info("matmul totals: {}", last.summary());
}

std::vector<Port> MatmulServer::ports() const {
  std::vector<Port> ports;
  for (const Listener& listener : state_->listeners) ports.push_back(listener.port());
  return ports;
}

Report MatmulServer::report() const { return state_->service.report(); }

}  // namespace outboard::matmul
