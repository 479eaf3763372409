#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <string>
#include <thread>

#include "server/http/message.h"
#include "server/status.h"
#include "wire/tcp.h"
#include "wire/tokens.h"

namespace outboard::http {

/// Answers a path. It is called from many threads.
using Site = std::function<Response(std::string_view path, const Viewer& viewer)>;

struct HttpOptions {
  wire::Address listen;
  /// Every visitor needs one, if there are any. Off loopback it takes these or `insecure`.
  std::shared_ptr<wire::TokenList> tokens;
  bool insecure = false;
};

/// Takes HOST:PORT, where the port may be 0 but not left out.
wire::Address parse_http_address(std::string_view text);

/// Serves a site. It stands on Outboard's own listener because anybody may connect: the size and
/// the time of a request, and the number of connections, are bounded before a token is seen.
class HttpServer {
 public:
  /// Throws if it cannot listen.
  HttpServer(HttpOptions options, Site site);
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  std::string url() const { return "http://" + listener_->address().text(); }

 private:
  struct Visit {
    std::unique_ptr<wire::ByteStream> stream;
    std::future<void> done;  // Last, since its thread uses the stream.
  };

  void accept_visitors();
  void serve(wire::ByteStream& stream) const;
  Response respond(const Request& request) const;

  HttpOptions options_;
  Site site_;
  bool on_loopback_;
  std::unique_ptr<wire::TcpListener> listener_;
  std::list<Visit> visits_;  // Oldest first.
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace outboard::http
