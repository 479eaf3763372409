// Asio's event loop runs only while connecting. After that each thread waits on its own socket, so
// that no byte is handed from one thread to another.
#include "wire/tcp.h"

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <list>
#include <utility>

#include "base/error.h"

namespace outboard::wire {
namespace {

using asio::ip::tcp;

constexpr int kSocketBufferBytes = 4 << 20;
constexpr int kIdleSecondsBeforeProbing = 30;
constexpr int kSecondsBetweenProbes = 10;
constexpr int kProbes = 3;
constexpr std::chrono::milliseconds kHeadStart{250};  // Of each of a name's addresses.
#ifdef TCP_KEEPIDLE
constexpr int kKeepIdle = TCP_KEEPIDLE;
#else
constexpr int kKeepIdle = TCP_KEEPALIVE;
#endif

void set_tcp_option(tcp::socket& socket, int option, int value) {
  setsockopt(socket.native_handle(), IPPROTO_TCP, option, &value, sizeof value);
}

int poll_for(pollfd& entry, Clock::duration timeout) {
#ifdef __linux__
  const int64_t nanoseconds = std::chrono::nanoseconds(timeout).count();
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  return ppoll(&entry, 1, &limit, nullptr);
#else
  const int64_t milliseconds = std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
  return poll(&entry, 1, static_cast<int>(std::min<int64_t>(milliseconds, INT32_MAX)));
#endif
}

Readiness wait_on(int descriptor, Readiness wanted, Clock::duration timeout) {
  const int events = (wanted.readable ? POLLIN : 0) | (wanted.writable ? POLLOUT : 0);
  pollfd entry{descriptor, static_cast<int16_t>(events), 0};
  if (poll_for(entry, std::max(timeout, Clock::duration::zero())) <= 0) return {};
  if ((entry.revents & (POLLERR | POLLHUP | POLLNVAL)) != 0) return wanted;
  return {(entry.revents & POLLIN) != 0, (entry.revents & POLLOUT) != 0};
}

// A child of the host program would otherwise keep the connection open after the host has gone.
void close_on_exec(int descriptor) { fcntl(descriptor, F_SETFD, FD_CLOEXEC); }

// Asking for a size turns the kernel's own tuning off, and most systems then grant far less than
// tuning would reach. So a spare socket finds out first.
template <typename BufferSize>
void enlarge_buffer(tcp::socket& socket) {
  tcp::socket spare(socket.get_executor(), socket.local_endpoint().protocol());
  BufferSize size(kSocketBufferBytes);
  spare.set_option(size);
  spare.get_option(size);
  if (size.value() >= kSocketBufferBytes) socket.set_option(BufferSize(kSocketBufferBytes));
}

tcp::resolver::results_type resolve(asio::io_context& context, const Address& address) {
  asio::error_code error;
  auto endpoints = tcp::resolver(context).resolve(address.host, std::to_string(address.port),
                                                  tcp::resolver::numeric_service, error);
  if (error) fail(ErrorCode::link_failure, "cannot look up {}: {}", address.host, error.message());
  return endpoints;
}

// A listener on [::] sees an IPv4 peer as ::ffff:A.B.C.D.
Address address_of(const tcp::endpoint& endpoint) {
  asio::ip::address address = endpoint.address();
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    address = asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6());
  }
  return {address.to_string(), endpoint.port()};
}

class TcpStream final : public TcpConnection {
 public:
  TcpStream(std::shared_ptr<asio::io_context> context, tcp::socket socket)
      : context_(std::move(context)), socket_(std::move(socket)) {
    close_on_exec(socket_.native_handle());
    socket_.non_blocking(true);
    socket_.set_option(tcp::no_delay(true));
    socket_.set_option(tcp::socket::keep_alive(true));
    set_tcp_option(socket_, kKeepIdle, kIdleSecondsBeforeProbing);
    set_tcp_option(socket_, TCP_KEEPINTVL, kSecondsBetweenProbes);
    set_tcp_option(socket_, TCP_KEEPCNT, kProbes);
    enlarge_buffer<tcp::socket::send_buffer_size>(socket_);
    enlarge_buffer<tcp::socket::receive_buffer_size>(socket_);
  }

  // Asio sends with MSG_NOSIGNAL, so a closed peer raises no SIGPIPE.
  size_t send_some(std::span<const std::byte> first, std::span<const std::byte> second) override {
    const std::array parts = {asio::const_buffer(first.data(), first.size()),
                              asio::const_buffer(second.data(), second.size())};
    asio::error_code error;
    const size_t sent = socket_.write_some(parts, error);
    check(error);
    return sent;
  }

  size_t receive_some(std::span<std::byte> bytes) override {
    asio::error_code error;
    const size_t received = socket_.read_some(asio::buffer(bytes.data(), bytes.size()), error);
    check(error);
    return received;
  }

  Readiness wait(Readiness wanted, Clock::duration timeout) override {
    return wait_on(socket_.native_handle(), wanted, timeout);
  }

  void finish_sending() noexcept override { ::shutdown(socket_.native_handle(), SHUT_WR); }
  void interrupt() noexcept override { ::shutdown(socket_.native_handle(), SHUT_RDWR); }

  double round_trip_seconds() override {
#ifdef __linux__
    // The kernel's tcp_info is longer than libc's, and has tcpi_min_rtt in this word.
    constexpr size_t kShortest = 37;
    std::array<uint32_t, kShortest + 1> info{};
    socklen_t bytes = sizeof info;
    getsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_INFO, info.data(), &bytes);
    return info[kShortest] / 1e6;
#else
    return 0;
#endif
  }

  bool stays_on_this_machine() override {
    asio::error_code error;
    const asio::ip::address peer = socket_.remote_endpoint(error).address();
    check(error);
    return peer.is_loopback() || peer == socket_.local_endpoint(error).address();
  }

 private:
  static void check(const asio::error_code& error) {
    if (!error || error == asio::error::would_block || error == asio::error::interrupted) return;
    if (error == asio::error::eof) throw StreamClosed("the connection was closed");
    throw StreamClosed(fmt::format("the connection broke ({})", error.message()));
  }

  std::shared_ptr<asio::io_context> context_;
  tcp::socket socket_;
};

}  // namespace

std::unique_ptr<TcpConnection> connect_tcp(const Address& address, Clock::duration timeout) try {
  const auto context = std::make_shared<asio::io_context>();
  const auto entries = resolve(*context, address);
  const Clock::time_point deadline = Clock::now() + timeout;
  // An address that drops packets must not use up the others' time, so the tries overlap.
  std::list<tcp::socket> sockets;
  tcp::socket* connected = nullptr;
  asio::error_code failure;
  size_t failures = 0;
  for (auto entry = entries.begin(); entry != entries.end() && connected == nullptr;) {
    tcp::socket& socket = sockets.emplace_back(*context);
    socket.async_connect(entry->endpoint(), [&, own = &socket](const asio::error_code& error) {
      if (!error) connected = own;
      if (error) failure = error;
      failures += error ? 1 : 0;
    });
    const Clock::time_point until =
        ++entry == entries.end() ? deadline : std::min(deadline, Clock::now() + kHeadStart);
    context->restart();
    while (connected == nullptr && context->run_one_until(until) > 0) continue;
  }
  if (connected != nullptr) return std::make_unique<TcpStream>(context, std::move(*connected));
  if (failures < sockets.size()) failure = asio::error::timed_out;
  fail(ErrorCode::link_failure, "{}", failure.message());
} catch (const asio::system_error& error) {
  fail(ErrorCode::link_failure, "{}", error.code().message());
}

bool is_loopback(const Address& address) {
  asio::io_context context;
  const auto entries = resolve(context, address);
  return std::all_of(entries.begin(), entries.end(),
                     [](const auto& entry) { return entry.endpoint().address().is_loopback(); });
}

struct TcpListener::Acceptor {
  std::shared_ptr<asio::io_context> context = std::make_shared<asio::io_context>();
  tcp::acceptor socket{*context};
};

TcpListener::TcpListener(const Address& address) try : acceptor_(std::make_unique<Acceptor>()) {
  const tcp::endpoint endpoint = resolve(*acceptor_->context, address).begin()->endpoint();
  acceptor_->socket = tcp::acceptor(*acceptor_->context, endpoint, /*reuse_addr=*/true);
  acceptor_->socket.non_blocking(true);
  close_on_exec(acceptor_->socket.native_handle());
  address_ = address_of(acceptor_->socket.local_endpoint());
} catch (const asio::system_error& error) {
  fail(ErrorCode::link_failure, "cannot listen on {}: {}", address.text(), error.code().message());
}

TcpListener::~TcpListener() = default;

TcpListener::Accepted TcpListener::accept(Clock::duration timeout) try {
  if (!wait_on(acceptor_->socket.native_handle(), {.readable = true}, timeout)) return {};
  tcp::endpoint peer;
  asio::error_code error;
  tcp::socket socket = acceptor_->socket.accept(*acceptor_->context, peer, error);
  const bool interrupted = error == asio::error::invalid_argument;
  if (interrupted || error == asio::error::would_block ||
      error == asio::error::connection_aborted) {
    return {};
  }
  if (error) throw asio::system_error(error);
#ifdef TCP_USER_TIMEOUT
  // Not for a client, whose sending may be stuck for as long as the server's device is released.
  constexpr int kUnansweredMilliseconds = 60'000;
  set_tcp_option(socket, TCP_USER_TIMEOUT, kUnansweredMilliseconds);
#endif
  return {std::make_unique<TcpStream>(acceptor_->context, std::move(socket)), address_of(peer)};
} catch (const asio::system_error& error) {
  fail(ErrorCode::link_failure, "cannot accept a connection: {}", error.code().message());
}

void TcpListener::interrupt() noexcept { ::shutdown(acceptor_->socket.native_handle(), SHUT_RDWR); }

}  // namespace outboard::wire
