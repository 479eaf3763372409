#include "server/simulated_network.h"

#include <algorithm>
#include <thread>

#include "wire/tcp.h"
#include "wire/tls.h"

namespace outboard {

class SimulatedNetwork::Stream final : public wire::ByteStream {
 public:
  Stream(SimulatedNetwork& network, std::unique_ptr<ByteStream> inner, Fate fate)
      : network_(network), inner_(std::move(inner)), left_(fate), cuts_(network.cuts_) {}
  ~Stream() override {
    if (broken_ && left_.kind != Fate::Break::closed)
      network_.left_open_.push_back(std::move(inner_));
  }

  // The sender does not learn at once that the end of what it sent was lost.
  size_t send_some(std::span<const std::byte> first, std::span<const std::byte> second) override {
    const size_t offered = first.size() + second.size();
    if (has_gone_silent()) return offered;
    const size_t most = allowance(std::min<uint64_t>(offered, left_.bytes_up));
    first = first.first(std::min(most, first.size()));
    const size_t sent = inner_->send_some(first, second.first(most - first.size()));
    ++network_.writes;
    network_.bytes_up += sent;
    left_.bytes_up -= sent;
    if (left_.bytes_up > 0) return sent;
    break_now();
    return offered;
  }

  size_t receive_some(std::span<std::byte> bytes) override {
    if (left_.bytes_down == 0) break_now();
    if (has_gone_silent()) return 0;
    const size_t most = allowance(std::min<uint64_t>(bytes.size(), left_.bytes_down));
    const size_t received = inner_->receive_some(bytes.first(most));
    network_.bytes_down += received;
    left_.bytes_down -= received;
    return received;
  }

  wire::Readiness wait(wire::Readiness wanted, wire::Clock::duration timeout) override {
    if (!broken_) return inner_->wait(wanted, timeout);
    if (left_.kind != Fate::Break::silent) return wanted;
    if (wanted.writable) return {.writable = true};
    std::this_thread::sleep_for(timeout);
    return {};
  }

  void finish_sending() noexcept override {
    if (!broken_) inner_->finish_sending();
  }
  void interrupt() noexcept override {
    if (!broken_) inner_->interrupt();
  }

 private:
  void break_now() {
    broken_ = true;
    if (left_.kind == Fate::Break::closed) inner_->interrupt();
  }

  // Throws if it has broken in a way that the client sees.
  bool has_gone_silent() {
    if (!broken_ && cuts_ != network_.cuts_) {
      left_.kind = network_.cut_kind_;
      break_now();
    }
    if (broken_ && left_.kind != Fate::Break::silent) throw wire::StreamClosed("it was cut");
    return broken_;
  }

  size_t allowance(size_t bytes) {
    check::Random& random = network_.random_;
    if (!network_.is_rough || bytes == 0) return bytes;
    if (random.one_in(50))
      std::this_thread::sleep_for(std::chrono::microseconds(random.below(2000)));
    return std::min<size_t>(bytes, 1 + random.below(random.one_in(3) ? 30 : 200'000));
  }

  SimulatedNetwork& network_;
  std::unique_ptr<ByteStream> inner_;
  Fate left_;
  int cuts_;
  bool broken_ = false;
};

Route SimulatedNetwork::route() {
  const auto connect = [this](wire::Clock::duration timeout) {
    if (is_down) fail(ErrorCode::link_failure, "the network is down");
    const int number = connections++;
    std::unique_ptr<wire::ByteStream> stream = std::make_unique<Stream>(
        *this, wire::connect_tcp(server_, timeout), fate ? fate(number) : Fate{});
    if (secret) wire::connect_tls(stream, *secret, wire::Clock::now() + timeout);
    return stream;
  };
  return {server_.text(), connect};
}

void SimulatedNetwork::cut(Fate::Break kind) {
  cut_kind_ = kind;
  ++cuts_;
}

}  // namespace outboard
