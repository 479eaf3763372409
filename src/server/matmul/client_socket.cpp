#include "server/matmul/client_socket.h"

#include <algorithm>
#include <thread>
#include <vector>

namespace outboard::matmul {
namespace {

using wire::Clock;

constexpr std::chrono::seconds kLingerTime{1};
constexpr std::chrono::microseconds kTimePerByte{100};  // 10 kB/s
constexpr size_t kDiscardBytes = 64 << 10;

}  // namespace

// Repeats `attempt` until it moves some bytes, or the time is up.
template <typename Attempt>
size_t ClientSocket::persist(wire::Readiness wanted, Clock::duration timeout,
                             const Attempt& attempt) try {
  const Clock::time_point start = Clock::now();
  while (true) {
    if (const size_t moved = attempt()) return moved;
    const Clock::duration waited = Clock::now() - start;
    if (waited >= timeout) return 0;
    if (waited < spin_) {
      std::this_thread::yield();
    } else {
      stream_->wait(wanted, timeout - waited);
    }
  }
} catch (const Error& error) {
  throw ClientLost(error.what());
}

// `transfer` is given a timeout, and returns how many bytes it moved.
template <typename Transfer>
size_t ClientSocket::keep_pace(const Transfer& transfer) {
  const Clock::time_point start = Clock::now();
  const size_t moved = transfer(patience_);
  const Clock::duration earned =
      kTimePerByte * static_cast<int64_t>(moved) - (Clock::now() - start);
  patience_ = std::clamp(patience_ + earned, {}, stall_timeout_);
  return moved;
}

size_t ClientSocket::receive_some(std::span<std::byte> bytes, Clock::duration timeout) {
  const size_t received =
      persist({.readable = true}, timeout, [&] { return stream_->receive_some(bytes); });
  bytes_received_ += received;
  return received;
}

void ClientSocket::receive(std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const size_t received =
        keep_pace([&](Clock::duration timeout) { return receive_some(bytes, timeout); });
    if (received == 0) throw ClientLost("it stalled in the middle of a request");
    bytes = bytes.subspan(received);
  }
}

void ClientSocket::skip(uint64_t bytes) {
  std::vector<std::byte> discarded(std::min<uint64_t>(bytes, kDiscardBytes));
  while (bytes > 0) {
    const size_t piece = std::min<uint64_t>(bytes, discarded.size());
    receive(std::span(discarded).first(piece));
    bytes -= piece;
  }
}

void ClientSocket::send(std::span<const std::byte> first, std::span<const std::byte> second) {
  while (!first.empty() || !second.empty()) {
    const size_t sent = keep_pace([&](Clock::duration timeout) {
      return persist({.writable = true}, timeout,
                     [&] { return stream_->send_some(first, second); });
    });
    if (sent == 0) throw ClientLost("it stopped reading a reply");
    bytes_sent_ += sent;
    const size_t of_first = std::min(sent, first.size());
    first = first.subspan(of_first);
    second = second.subspan(sent - of_first);
  }
}

void ClientSocket::linger() noexcept {
  stream_->finish_sending();
  const Clock::time_point end = Clock::now() + kLingerTime;
  try {
    std::vector<std::byte> discarded(kDiscardBytes);
    while (Clock::now() < end) receive_some(discarded, end - Clock::now());
  } catch (const std::exception&) {
    // The client has closed its side too.
  }
}

}  // namespace outboard::matmul
