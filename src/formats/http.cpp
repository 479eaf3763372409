#include "formats/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <memory>

#include "base/error.h"

namespace outboard::formats {
namespace {

constexpr int kMostRedirections = 10;
constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 60;

struct Transfer {
  const HttpClient::Sink* sink;
  HttpResponse response;
  std::exception_ptr failure;  // It must not pass through libcurl's frames.
};

size_t receive_header(char* data, size_t /*one*/, size_t size, void* state) {
  HttpResponse& response = static_cast<Transfer*>(state)->response;
  std::string line(data, size);
  line.erase(line.find_last_not_of(" \t\r\n") + 1);
  if (line.starts_with("HTTP/")) {
    response = {.status = std::strtol(line.substr(line.find(' ') + 1).c_str(), nullptr, 10)};
  } else if (const size_t colon = line.find(':'); colon != std::string::npos) {
    std::string name = line.substr(0, colon);
    for (char& letter : name) letter = static_cast<char>(std::tolower(letter & 0xff));
    response.headers[name] =
        line.substr(std::min(line.find_first_not_of(" \t", colon + 1), line.size()));
  }
  return size;
}

size_t receive_body(char* data, size_t /*one*/, size_t size, void* state) {
  auto& transfer = *static_cast<Transfer*>(state);
  try {
    if (transfer.response.succeeded()) (*transfer.sink)(transfer.response, {data, size});
    return size;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 0;
  }
}

// With the slash, so that it is no prefix of another host's or port's address.
std::string origin_of(const std::string& url) {
  require(url.starts_with("https://") || url.starts_with("http://"),
          "the address {} does not begin with https:// or http://", url);
  return url.substr(0, url.find('/', url.find("//") + 2)) + "/";
}

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

struct HttpClient::Request {
  std::string url;
  uint64_t offset = 0;
  const Sink* sink = nullptr;  // Null asks for the headers alone.
  std::string final_header;
};

HttpClient::HttpClient(const std::string& home, std::string token)
    : origin_(origin_of(home)), token_(std::move(token)), curl_(curl_easy_init()) {
  if (curl_ == nullptr) fail(ErrorCode::out_of_memory, "libcurl cannot start");
}

HttpClient::~HttpClient() { curl_easy_cleanup(curl_); }

HttpResponse HttpClient::head(const std::string& url, const std::string& final_header) {
  return follow({.url = url, .final_header = final_header});
}

HttpResponse HttpClient::get(const std::string& url, uint64_t offset, const Sink& sink) {
  return follow({.url = url, .offset = offset, .sink = &sink});
}

// By hand, because libcurl's versions differ in where they pass credentials on to.
HttpResponse HttpClient::follow(Request request) {
  for (int hop = 0; hop <= kMostRedirections; ++hop) {
    HttpResponse response = perform(request);
    const char* next = nullptr;
    curl_easy_getinfo(curl_, CURLINFO_REDIRECT_URL, &next);
    const bool is_final =
        !request.final_header.empty() && response.headers.contains(request.final_header);
    if (next == nullptr || is_final) return response;
    require(origin_of(next).starts_with("https:") || request.url.starts_with("http:"),
            "refusing a redirection from HTTPS to plain HTTP");
    request.url = next;
  }
  fail(ErrorCode::invalid_argument, "more than {} redirections", kMostRedirections);
}

HttpResponse HttpClient::perform(const Request& request) {
  Transfer transfer{.sink = request.sink};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_reset(curl_);  // Connections stay open.
  curl_easy_setopt(curl_, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl_, CURLOPT_NOBODY, request.sink == nullptr ? 1L : 0L);
  curl_easy_setopt(curl_, CURLOPT_USERAGENT, "outboard");
  curl_easy_setopt(curl_, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl_, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl_, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl_, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl_, CURLOPT_HEADERFUNCTION, receive_header);
  curl_easy_setopt(curl_, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl_, CURLOPT_WRITEFUNCTION, receive_body);
  curl_easy_setopt(curl_, CURLOPT_WRITEDATA, &transfer);
  if (const char* authorities = std::getenv("SSL_CERT_FILE"); authorities && *authorities != 0) {
    curl_easy_setopt(curl_, CURLOPT_CAINFO, authorities);
  }
  if (request.offset > 0) {
    curl_easy_setopt(curl_, CURLOPT_RANGE, fmt::format("{}-", request.offset).c_str());
  }
  if (!token_.empty() && request.url.starts_with(origin_)) {
    curl_easy_setopt(curl_, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl_, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }

  const CURLcode result = curl_easy_perform(curl_);
  curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, nullptr);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result != CURLE_OK) {
    // Only the origin, because the rest of a redirection's address is a credential.
    fail(ErrorCode::link_failure, "cannot download from {}: {}", origin_of(request.url),
         reason[0] != 0 ? reason.data() : curl_easy_strerror(result));
  }
  return transfer.response;
}

std::string escape_url_path(std::string_view path) {
  std::string escaped;
  for (const unsigned char byte : path) {
    const bool is_plain =
        std::isalnum(byte) != 0 || std::string_view("/-._~").find(byte) != path.npos;
    escaped += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace outboard::formats
