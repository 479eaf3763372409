#include "server/server.h"

#include <list>
#include <utility>

#include "base/log.h"
#include "server/session.h"

namespace outboard {
namespace {

using namespace std::chrono_literals;

constexpr auto kPauseAfterFailedAccept = 100ms;

wire::Address loopback_address(std::string_view text) {
  wire::Address address = wire::Address::parse(text);
  require(wire::is_loopback(address),
          "refusing to listen on {}: the link has no authentication, so the server listens on "
          "loopback only. To reach it from another machine, use a tunnel such as ssh -L",
          address.text());
  return address;
}

}  // namespace

/// Its thread accepts connections, keeps their heartbeats and clears away those that have ended.
class Server::State {
 public:
  State(std::shared_ptr<Engine> pool, const ServerOptions& options)
      : pool_(std::move(pool)),
        options_(options),
        listener_(loopback_address(options.listen)),
        thread_([this] { run(); }) {}

  std::string address() const { return listener_.address().text(); }

  void stop() {
    if (stopping_.exchange(true)) return;
    listener_.interrupt();
    thread_.join();
  }

 private:
  void run() {
    wire::Clock::time_point next_beat = wire::Clock::now();
    while (!stopping_) {
      if (wire::Clock::now() >= next_beat) {
        clear_finished();
        for (Session& session : sessions_) session.beat();
        next_beat = wire::Clock::now() + options_.heartbeat_interval;
      }
      try {
        auto connection = listener_.accept(next_beat - wire::Clock::now());
        if (connection.stream) admit(std::move(connection));
      } catch (const std::exception& error) {
        log::warn("{}", error.what());
        std::this_thread::sleep_for(kPauseAfterFailedAccept);
      }
    }
    for (Session& session : sessions_) session.interrupt();
    sessions_.clear();
  }

  void clear_finished() {
    sessions_.remove_if([](const Session& session) { return session.finished(); });
  }

  void admit(wire::TcpListener::Accepted connection) {
    clear_finished();
    if (sessions_.size() < options_.max_clients) {
      sessions_.emplace_back(std::move(connection), pool_, options_, clients_);
      return;
    }
    const std::string reason =
        fmt::format("all of the server's {} connections are in use", options_.max_clients);
    log::warn("refusing {}: {}", connection.peer.text(), reason);
    // With no patience, so that this thread never waits for a peer.
    wire::Channel channel(std::move(connection.stream), {});
    channel.send_preamble();
    channel.send(wire::Failure{0, ErrorCode::link_failure, reason});
    channel.close({});
  }

  std::shared_ptr<Engine> pool_;
  ServerOptions options_;
  wire::TcpListener listener_;
  std::atomic<uint64_t> clients_{0};
  std::list<Session> sessions_;
  std::atomic<bool> stopping_{false};
  std::thread thread_;  // Last, since it uses the rest.
};

Server::Server(std::shared_ptr<Engine> pool, const ServerOptions& options)
    : state_(std::make_unique<State>(std::move(pool), options)) {}

Server::~Server() { stop(); }

std::string Server::address() const { return state_->address(); }

void Server::stop() { state_->stop(); }

}  // namespace outboard
