#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace outboard::formats {

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< By their names in lower case.

  bool succeeded() const { return status / 100 == 2; }
  /// Empty if there is none.
  std::string header(const std::string& name) const;
};

/// Requests that follow redirections. A failure to connect or a broken transfer is a link_failure.
class HttpClient {
 public:
  /// Gets the body of a successful response, piece by piece.
  using Sink = std::function<void(const HttpResponse&, std::string_view)>;

  /// The token goes only to the scheme, host and port of `home`.
  HttpClient(const std::string& home, std::string token);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  /// Stops at a redirection that has the header `final_header`.
  HttpResponse head(const std::string& url, const std::string& final_header);
  /// Asks for the bytes from `offset` on. The status is 206 if the server obeys.
  HttpResponse get(const std::string& url, uint64_t offset, const Sink& sink);

 private:
  struct Request;
  HttpResponse follow(Request request);
  HttpResponse perform(const Request& request);

  std::string origin_;
  std::string token_;
  void* curl_;
};

/// Percent-encodes all but the slashes.
std::string escape_url_path(std::string_view path);

}  // namespace outboard::formats
