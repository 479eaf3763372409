// As much of HTTP/1.1 as a read-only site needs: one request without a body for each connection.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace outboard::http {

struct Request {
  std::string method;
  std::string path;  ///< Without the query.
  std::string host;
  std::string authorization;
};

struct Response {
  int status = 200;
  std::string body;
  std::string type = "text/plain; charset=utf-8";
  std::string headers;  ///< Further lines, each with its CRLF.
};

/// `head` is all that comes before the empty line. Nothing if it is not HTTP.
std::optional<Request> parse_request(std::string_view head);
std::string serialise(const Response& response, bool with_body);

/// For the names that HTTP compares without regard to case.
bool same_name(std::string_view first, std::string_view second);

}  // namespace outboard::http
