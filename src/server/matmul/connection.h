#pragma once

#include <atomic>
#include <thread>

#include "server/matmul/client_socket.h"
#include "server/matmul/matmul_server.h"
#include "server/matmul/weight_cache.h"
#include "wire/tcp.h"

namespace outboard::matmul {

/// What the connections of all ports share. Safe to use from many threads.
class Service {
 public:
  Service(OpenWorkspace open_workspace, const Options& options)
      : open_workspace_(std::move(open_workspace)),
        options_(options),
        cache_(options.cache_bytes) {}

  const Options& options() const { return options_; }
  WeightCache& cache() { return cache_; }
  uint64_t number_client() { return ++clients_; }
  std::shared_ptr<Multiplier> open_multiplier() const;

  /// Adds to the totals, and logs them once a minute.
  void count(const Counters& request);
  Report report() const;

 private:
  OpenWorkspace open_workspace_;
  Options options_;
  WeightCache cache_;
  std::atomic<uint64_t> clients_{0};
  mutable std::mutex mutex_;
  Counters totals_;
  wire::Clock::time_point last_logged_ = wire::Clock::now();
};

/// One client's requests, answered one after another on a thread of its own.
class Connection {
 public:
  Connection(wire::TcpListener::Accepted accepted, Dialect dialect, Service& service);
  /// Waits for the product that is under way.
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  bool finished() const { return finished_; }
  void interrupt();

 private:
  void run() noexcept;
  bool await_header();
  bool answer();
  Status compute_or_refuse(const Request& request);
  Status compute(const Request& request);
  void make_room(const Request& request);
  void recover(const Request& request, ErrorCode code);
  void close_workspace();
  void receive_body(std::span<std::byte> piece);
  void reply(Status status, std::span<const std::byte> first_piece = {});

  /// The request that is being answered.
  struct Exchange {
    RequestHeader header{};
    wire::Clock::time_point start;
    uint64_t unread_bytes = 0;
    bool reply_begun = false;
    Counters counters;
  };

  Service& service_;
  Dialect dialect_;
  uint64_t client_;
  std::string peer_;
  ClientSocket socket_;
  std::shared_ptr<Multiplier> multiplier_;  // Null until a request needs it.
  Exchange exchange_;
  Counters counters_;
  std::atomic<bool> interrupted_{false};
  std::atomic<bool> finished_{false};
  std::thread thread_;  // Last, since it uses the rest.
};

}  // namespace outboard::matmul
