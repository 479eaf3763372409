#pragma once

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"

namespace outboard::formats {

/// HTTP on loopback, one request to a connection. `answer` gets and gives raw text.
class MockServer {
 public:
  explicit MockServer(std::function<std::string(const std::string&)> answer)
      : answer_(std::move(answer)), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    require(bind(listener_, generic, size) == 0 && listen(listener_, 8) == 0 &&
                getsockname(listener_, generic, &size) == 0,
            "the mock cannot listen");
    url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int peer = 0; (peer = accept(listener_, nullptr, nullptr)) >= 0; close(peer))
        serve(peer);
    });
  }

  ~MockServer() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  const std::string& url() const { return url_; }

  /// How many requests held these words.
  int count(std::string_view words) const {
    const std::scoped_lock lock(mutex_);
    int found = 0;
    for (const std::string& request : requests_) found += request.find(words) != words.npos ? 1 : 0;
    return found;
  }

 private:
  void serve(int peer) {
    std::string request;
    for (char byte = 0; !request.ends_with("\r\n\r\n"); request += byte) {
      if (recv(peer, &byte, 1, 0) != 1) return;
    }
    std::unique_lock lock(mutex_);
    requests_.push_back(request);
    std::string response = answer_(request);
    lock.unlock();
    if (request.starts_with("HEAD")) response.resize(response.find("\r\n\r\n") + 4);
    send(peer, response.data(), response.size(), MSG_NOSIGNAL);
  }

  std::function<std::string(const std::string&)> answer_;
  int listener_;
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace outboard::formats
