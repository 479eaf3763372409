#include "client/server_link.h"

#include <utility>

#include "base/log.h"
#include "wire/logit_codec.h"
#include "wire/tcp.h"
#include "wire/transfer.h"

namespace outboard {
namespace {

using namespace std::chrono_literals;

// A GPU's token comes within the spin. A CPU's does not, and a server on this machine wants the
// core.
constexpr auto kGpuSpin = 8ms;
constexpr auto kCpuSpin = 50us;
constexpr auto kCloseTimeout = 2s;

}  // namespace

ServerLink::ServerLink(std::unique_ptr<wire::ByteStream> stream, std::string name,
                       const wire::Hello& hello, const LinkOptions& options)
    : name_(std::move(name)),
      options_(options),
      channel_(std::move(stream), {.timeout = options.connect_timeout}) {
  try {
    greet(hello);
  } catch (const Error& error) {
    fail(error.code(), "cannot use the server at {}: {}", name_, error.what());
  }
  const bool on_cpu = welcome_.device.kind == DeviceKind::cpu;
  channel_.set_patience({options.silence_timeout, on_cpu ? kCpuSpin : kGpuSpin});
  channel_.set_message_limit(std::min(welcome_.limits.message_bytes, wire::kMaxMessageBytes));
  channel_.receive_while_sending([this] { receive_arrived(); });
}

// The server closes its side once it has freed the workspace, so the next one finds the memory.
ServerLink::~ServerLink() {
  if (!fatal_) channel_.close(kCloseTimeout);
}

void ServerLink::greet(const wire::Hello& hello) {
  channel_.send_preamble();
  question_ = channel_.send(hello);
  channel_.flush();
  const uint32_t version = channel_.receive_preamble();
  wire::expect(version == wire::kProtocolVersion,
               "it speaks protocol version {}, and this client version {}", version,
               wire::kProtocolVersion);
  while (!answer_) receive_one();
  if (const auto* failure = std::get_if<wire::Failure>(&*answer_)) {
    throw Error(failure->code, failure->text);
  }
  wire::expect(std::holds_alternative<wire::Welcome>(*answer_), "it did not answer the greeting");
  welcome_ = std::get<wire::Welcome>(std::move(*answer_));
  question_ = 0;
}

template <typename Action>
void ServerLink::guarded(const Action& action) {
  if (fatal_) throw Error(*fatal_);
  try {
    action();
  } catch (const Error& error) {
    if (wire::is_fatal(error.code())) break_with(error);
    throw;
  }
}

void ServerLink::break_with(const Error& cause) {
  channel_.interrupt();
  fatal_.emplace(cause.code(), fmt::format("lost the server at {}: {}", name_, cause.what()));
  throw Error(*fatal_);
}

void ServerLink::post(const wire::Message& request) {
  guarded([&] { channel_.send(request); });
}

void ServerLink::post_write(const wire::Write& request, std::span<const std::byte> bytes) {
  guarded([&] {
    const uint64_t sent_before = channel_.bytes_sent();
    channel_.send(request);
    wire::send_coded(channel_, bytes, runs_);
    // A server that has the start of a write does not wait for ever for its end.
    if (channel_.bytes_sent() != sent_before) channel_.flush();
  });
}

void ServerLink::post_read(const wire::Read& request, std::span<std::byte> destination) {
  guarded([&] {
    const uint64_t sequence = channel_.send(request);
    if (!destination.empty())
      reads_.push_back({sequence, last_fence_, destination, request.logits});
  });
}

FenceId ServerLink::post_fence() {
  post(wire::Fence{});
  return ++last_fence_;
}

void ServerLink::flush() {
  guarded([&] { channel_.flush(); });
}

wire::Message ServerLink::exchange(const wire::Message& request) {
  wire::Message answer;
  guarded([&] {
    answer_.reset();
    question_ = channel_.send(request);
    channel_.flush();
    while (!answer_) receive_one();
    answer = std::move(*answer_);
    question_ = 0;
  });
  if (const auto* failure = std::get_if<wire::Failure>(&answer)) {
    fail(failure->code, "{}: {}", name_, failure->text);
  }
  return answer;
}

void ServerLink::require_fence(FenceId fence) const {
  require(fence > 0 && fence <= last_fence_, "no fence {}", fence);
}

void ServerLink::await(FenceId fence) {
  require_fence(fence);
  guarded([&] {
    if (reached_ >= fence) return;
    const wire::Clock::time_point start = wire::Clock::now();
    arrivals_ = {};
    channel_.flush();
    while (reached_ < fence) receive_one();
    watch_link(start);
  });
}

// A wait for logits is a token. What the server did not spend of it, the link did.
void ServerLink::watch_link(wire::Clock::time_point waiting_since) {
  const double on_server = arrivals_.server_seconds;
  if (!arrivals_.first_logits || !(on_server > 0)) return;
  using Seconds = std::chrono::duration<double>;
  const wire::Clock::time_point now = wire::Clock::now();
  const double on_link = std::max(Seconds(now - waiting_since).count() - on_server, 0.0);
  // The bytes that came in the first burst took their time too.
  const auto bytes = static_cast<double>(arrivals_.logit_bytes);
  const auto later = static_cast<double>(channel_.bytes_received() - arrivals_.received_by_then);
  const double scale = later > bytes / 2 ? bytes / later : 1;
  const double transfer = std::min(Seconds(now - *arrivals_.first_logits).count() * scale, on_link);
  const TokenCost token{on_server, on_link - transfer, transfer, bytes};
  if (const auto warning = watch_.observe(token, arrivals_.logits_are_exact)) {
    log::warn("{}: {}", name_, *warning);
  }
}

bool ServerLink::poll(FenceId fence) {
  require_fence(fence);
  guarded([&] {
    if (reached_ >= fence) return;
    channel_.flush();
    receive_arrived();
    if (reached_ >= fence) return;
    const wire::Clock::time_point now = wire::Clock::now();
    if (!silent_since_) silent_since_ = now;
    if (now - *silent_since_ > options_.silence_timeout) {
      throw wire::TimedOut({.readable = true}, options_.silence_timeout);
    }
  });
  return reached_ >= fence;
}

void ServerLink::raise_failure() {
  if (const auto failure = std::exchange(failure_, std::nullopt)) {
    fail(failure->code, "{}: {}", name_, failure->text);
  }
}

void ServerLink::receive_arrived() {
  while (channel_.has_input()) receive_one();
}

void ServerLink::receive_one() {
  wire::Message reply = channel_.receive().message;
  silent_since_.reset();
  if (const auto* data = std::get_if<wire::Data>(&reply)) {
    take_data(*data);
  } else if (const auto* reached = std::get_if<wire::Reached>(&reply)) {
    wire::expect(reached->fence > reached_ && reached->fence <= last_fence_ &&
                     (reads_.empty() || reads_.front().fences_before >= reached->fence),
                 "it reported fence {} out of turn", reached->fence);
    reached_ = reached->fence;
    arrivals_.server_seconds += reached->busy_seconds;
  } else if (auto* failure = std::get_if<wire::Failure>(&reply)) {
    take_failure(std::move(*failure));
  } else if (!std::holds_alternative<wire::Alive>(reply) &&
             !std::holds_alternative<wire::Unknown>(reply)) {
    wire::expect(question_ != 0 && !answer_, "it sent an answer that nothing asked for");
    answer_ = std::move(reply);
  }
}

void ServerLink::take_data(const wire::Data& data) {
  const size_t bytes = channel_.payload_left();
  wire::expect(!reads_.empty() && bytes <= reads_.front().rest.size(),
               "it sent data that no read asked for");
  PendingRead& read = reads_.front();
  if (read.logits.length > 0) {
    if (!arrivals_.first_logits) {
      arrivals_.first_logits = wire::Clock::now();
      arrivals_.received_by_then = channel_.bytes_received();
    }
    arrivals_.logit_bytes += bytes;
    arrivals_.logits_are_exact = read.logits.precision.is_exact();
  }
  if (data.coding == wire::Coding::plain) {
    channel_.receive_payload(read.rest.first(bytes));
    read.rest = read.rest.subspan(bytes);
  } else {
    const uint64_t row_bytes = read.logits.bytes();
    wire::expect(row_bytes > 0 && read.rest.size() % row_bytes == 0,
                 "it sent coded data where no row of logits starts");
    coded_row_.resize(bytes);
    channel_.receive_payload(coded_row_);
    wire::decode_logit_row(read.logits.precision, data.coding, coded_row_,
                           read.rest.first(row_bytes));
    read.rest = read.rest.subspan(row_bytes);
  }
  if (read.rest.empty()) reads_.pop_front();
}

void ServerLink::take_failure(wire::Failure failure) {
  if (wire::is_fatal(failure.code)) throw Error(failure.code, failure.text);
  if (question_ != 0 && failure.request == question_) {
    answer_ = std::move(failure);
    return;
  }
  if (!reads_.empty() && reads_.front().request == failure.request) reads_.pop_front();
  if (!failure_) failure_ = std::move(failure);
}

std::unique_ptr<ServerLink> connect_to_server(const wire::Address& address,
                                              const wire::Hello& hello,
                                              const LinkOptions& options) {
  std::unique_ptr<wire::ByteStream> stream;
  try {
    stream = wire::connect_tcp(address, options.connect_timeout);
  } catch (const Error& error) {
    fail(error.code(), "cannot reach a server at {}: {}. Is `outboard serve` running there?",
         address.text(), error.what());
  }
  return std::make_unique<ServerLink>(std::move(stream), address.text(), hello, options);
}

wire::Welcome describe_server(const wire::Address& address, const LinkOptions& options) {
  return connect_to_server(address, {.describe_only = true}, options)->welcome();
}

}  // namespace outboard
