#include "server/http/http_server.h"

#include <httplib.h>

#include "base/error.h"
#include "base/log.h"
#include "wire/tcp.h"

namespace outboard::http {
namespace {

constexpr size_t kThreads = 4;

// Returns the port.
uint16_t bind_to(httplib::Server& server, const wire::Address& address) {
  // The library's default would let a second server share the port unnoticed.
  server.set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  int port = address.port;
  if (port == 0) {
    port = server.bind_to_any_port(address.host);
  } else if (!server.bind_to_port(address.host, port)) {
    port = -1;
  }
  if (port < 0)
    fail(ErrorCode::link_failure, "cannot serve HTTP on {}: is it in use?", address.text());
  return static_cast<uint16_t>(port);
}

}  // namespace

HttpServer::HttpServer(std::string_view listen, const std::function<std::string()>& metrics)
    : server_(std::make_unique<httplib::Server>()) {
  wire::Address address = wire::Address::parse(listen);
  require(listen.ends_with(fmt::format(":{}", address.port)), "--http needs HOST:PORT, not '{}'",
          listen);
  require(wire::is_loopback(address),
          "cannot serve HTTP on {}: it has no authentication, so it stays on loopback", listen);
  server_->new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  server_->set_payload_max_length(0);
  server_->Get("/healthz", [](const httplib::Request&, httplib::Response& response) {
    response.set_content("ok\n", "text/plain");
  });
  server_->Get("/metrics", [metrics](const httplib::Request&, httplib::Response& response) {
    response.set_content(metrics(), "text/plain; version=0.0.4");
  });
  address.port = bind_to(*server_, address);
  thread_ = std::thread([this] { server_->listen_after_bind(); });
  while (!server_->is_running()) std::this_thread::yield();  // Until then `stop` would be lost.
  log::info("metrics at http://{}/metrics", address.text());
}

HttpServer::~HttpServer() {
  server_->stop();
  thread_.join();
}

}  // namespace outboard::http
