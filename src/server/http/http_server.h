#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

namespace httplib {
class Server;
}

namespace outboard::http {

/// Serves /healthz and /metrics. It has no authentication, and so listens on loopback only.
class HttpServer {
 public:
  /// `listen` is HOST:PORT, where port 0 takes a free one. `metrics` is called from many threads.
  /// Logs its address, or throws if it cannot listen.
  HttpServer(std::string_view listen, const std::function<std::string()>& metrics);
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

 private:
  std::unique_ptr<httplib::Server> server_;
  std::thread thread_;
};

}  // namespace outboard::http
