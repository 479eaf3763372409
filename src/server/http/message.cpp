#include "server/http/message.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <sstream>

namespace outboard::http {
namespace {

std::string_view phrase_for(int status) {
  switch (status) {
    case 200: return "OK";
    case 400: return "Bad Request";
    case 401: return "Unauthorized";
    case 403: return "Forbidden";
    case 404: return "Not Found";
    case 405: return "Method Not Allowed";
    case 431: return "Request Header Fields Too Large";
    case 503: return "Service Unavailable";
    default: return "";
  }
}

}  // namespace

std::optional<Request> parse_request(std::string_view head) {
  std::istringstream lines{std::string(head)};
  std::string line;
  std::getline(lines, line);
  Request request;
  std::string version;
  std::istringstream(line) >> request.method >> request.path >> version;
  if (!version.starts_with("HTTP/1.")) return {};
  request.path = request.path.substr(0, request.path.find('?'));

  while (std::getline(lines, line)) {
    const size_t colon = line.find(':');
    if (colon == std::string::npos) return {};
    const std::string name = line.substr(0, colon);
    line.erase(line.find_last_not_of(" \t\r") + 1);
    line.erase(0, line.find_first_not_of(" \t", colon + 1));
    if (same_name(name, "Host")) request.host = line;
    if (same_name(name, "Authorization")) request.authorization = line;
  }
  return request;
}

std::string serialise(const Response& response, bool with_body) {
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: close\r\n"
      "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n{}\r\n{}",
      response.status, phrase_for(response.status), response.type, response.body.size(),
      response.headers, with_body ? response.body : "");
}

bool same_name(std::string_view first, std::string_view second) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(first, second, {}, lower, lower);
}

}  // namespace outboard::http
