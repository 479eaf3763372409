#include "server/http/http_server.h"

#include <array>

#include "base/log.h"
#include "server/http/access.h"

namespace outboard::http {
namespace {

using namespace std::chrono_literals;
using wire::Clock;

constexpr size_t kMaxVisits = 32;
constexpr size_t kMaxHeadBytes = 16 << 10;
constexpr auto kVisitTimeout = 10s;
constexpr auto kSweepInterval = 1s;
constexpr std::string_view kEndOfHead = "\r\n\r\n";

void await_visitor(wire::ByteStream& stream, wire::Readiness wanted, Clock::time_point deadline) {
  if (Clock::now() >= deadline) fail(ErrorCode::link_failure, "it took too long");
  stream.wait(wanted, deadline - Clock::now());
}

std::string receive_text(wire::ByteStream& stream, Clock::time_point deadline) {
  await_visitor(stream, {.readable = true}, deadline);
  std::array<char, 4096> piece{};
  return {piece.data(), stream.receive_some(std::as_writable_bytes(std::span(piece)))};
}

// Nothing if it is too long.
std::optional<std::string> receive_head(wire::ByteStream& stream, Clock::time_point deadline) {
  for (std::string text; text.size() < kMaxHeadBytes;) {
    text += receive_text(stream, deadline);
    if (const size_t end = text.find(kEndOfHead); end != std::string::npos) {
      return text.substr(0, end);
    }
  }
  return {};
}

void send_text(wire::ByteStream& stream, std::string_view text, Clock::time_point deadline) {
  while (!text.empty()) {
    await_visitor(stream, {.writable = true}, deadline);
    text.remove_prefix(stream.send_some(std::as_bytes(std::span(text)), {}));
  }
}

}  // namespace

wire::Address parse_http_address(std::string_view text) {
  wire::Address address = wire::Address::parse(text);
  require(text.ends_with(fmt::format(":{}", address.port)), "--http needs HOST:PORT, not '{}'",
          text);
  return address;
}

HttpServer::HttpServer(HttpOptions options, Site site)
    : options_(std::move(options)),
      site_(std::move(site)),
      on_loopback_(wire::is_loopback(options_.listen)) {
  require(on_loopback_ || options_.tokens || options_.insecure,
          "cannot serve HTTP on {}: this command has no tokens, so it stays on loopback",
          options_.listen.text());
  listener_ = std::make_unique<wire::TcpListener>(options_.listen);
  thread_ = std::thread([this] { accept_visitors(); });
}

HttpServer::~HttpServer() {
  stopping_ = true;
  listener_->interrupt();
  thread_.join();
  for (const Visit& visit : visits_) visit.stream->interrupt();
}

void HttpServer::accept_visitors() {
  while (!stopping_) {
    try {
      std::unique_ptr<wire::ByteStream> stream = listener_->accept(kSweepInterval).stream;
      visits_.remove_if(
          [](const Visit& visit) { return visit.done.wait_for(0s) == std::future_status::ready; });
      if (!stream) continue;
      // An honest visit is short, so peers that dawdle cannot keep it out.
      if (visits_.size() == kMaxVisits) {
        visits_.front().stream->interrupt();
        visits_.pop_front();
      }
      auto done = std::async(std::launch::async, [this, raw = stream.get()] { serve(*raw); });
      visits_.push_back({std::move(stream), std::move(done)});
    } catch (const std::exception& error) {
      log::warn("HTTP: {}", error.what());
      std::this_thread::sleep_for(kSweepInterval);
    }
  }
}

void HttpServer::serve(wire::ByteStream& stream) const try {
  const Clock::time_point deadline = Clock::now() + kVisitTimeout;
  const std::optional<std::string> head = receive_head(stream, deadline);
  const std::optional<Request> request = head ? parse_request(*head) : std::nullopt;
  const Response response =
      request ? respond(*request) : Response{head ? 400 : 431, "this is not a request\n"};
  send_text(stream, serialise(response, !request || request->method != "HEAD"), deadline);
  stream.finish_sending();
  // Closing with input unread would reset the connection, and could lose the response.
  while (true) receive_text(stream, deadline);
} catch (const wire::StreamClosed&) {
  // That is how a visit ends.
} catch (const std::exception& error) {
  log::debug("HTTP: dropped a visitor: {}", error.what());
  stream.interrupt();
}

Response HttpServer::respond(const Request& request) const {
  if (on_loopback_ && !names_loopback(request.host)) {
    return {403, "ask for localhost, 127.0.0.1 or [::1]\n"};
  }
  const std::optional<Viewer> viewer =
      options_.tokens ? identify(request.authorization, options_.tokens->current()) : Viewer{};
  if (!viewer) {
    return {.status = 401,
            .body = "the password is a viewing key: outboard token show NAME --viewing-key\n",
            .headers = "WWW-Authenticate: Basic realm=\"Outboard\"\r\n"};
  }
  if (request.method != "GET" && request.method != "HEAD") {
    return {.status = 405, .body = "this site is read-only\n", .headers = "Allow: GET, HEAD\r\n"};
  }
  return site_(request.path, *viewer);
}

}  // namespace outboard::http
