#include "server/session.h"

#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "base/version.h"

namespace outboard {
namespace {

using namespace std::chrono_literals;

// A client samples a token within the GPU's spin. A CPU device has better uses for the core.
constexpr auto kGpuSpin = 3ms;
constexpr auto kCpuSpin = 50us;
constexpr auto kFencePollInterval = 100us;
constexpr auto kCloseTimeout = 1s;
constexpr uint32_t kMaxHelloBytes = 4096;

}  // namespace

Session::Session(wire::TcpListener::Accepted connection, std::shared_ptr<Engine> pool,
                 ServerOptions options, std::atomic<uint64_t>& clients)
    : pool_(std::move(pool)),
      options_(std::move(options)),
      clients_(clients),
      spin_(pool_->device().kind == DeviceKind::cpu ? kCpuSpin : kGpuSpin),
      channel_(std::move(connection.stream),
               {.timeout = options_.greeting_timeout,
                .deadline = wire::Clock::now() + options_.greeting_timeout}),
      name_(connection.peer.text()),
      thread_([this] { run(); }) {}

Session::~Session() {
  interrupt();
  thread_.join();
}

void Session::beat() {
  if (busy_) channel_.keep_alive();
}

void Session::interrupt() {
  interrupted_ = true;
  channel_.interrupt();
}

void Session::run() noexcept {
  try {
    converse();
  } catch (const Error& error) {
    end_with(error);
  } catch (const std::exception& error) {
    end_with(Error(ErrorCode::device_failure, error.what()));
  }
  if (has_workspace_) {
    log::info("{} left: {} graphs run, {} prepared, {} received, {} sent", name_,
              counts_.graphs_run, counts_.graphs_prepared, format_bytes(channel_.bytes_received()),
              format_bytes(channel_.bytes_sent()));
  }
  finished_ = true;
  channel_.interrupt();
}

void Session::converse() {
  const wire::Hello hello = receive_greeting();
  channel_.set_patience({options_.stall_timeout, spin_});
  channel_.set_message_limit(wire::kMaxMessageBytes);
  if (hello.describe_only) {
    send_welcome();
    return;
  }
  busy_ = true;
  LocalWorkspace workspace(pool_, hello.options);
  const std::string peer = std::exchange(name_, fmt::format("client {}", ++clients_));
  has_workspace_ = true;
  log::info("{} joined from {}", name_, peer);
  send_welcome();
  RequestHandler handler(workspace, channel_, counts_);
  while (await_request(handler)) handler.handle(channel_.receive());
}

wire::Hello Session::receive_greeting() try {
  channel_.set_message_limit(kMaxHelloBytes);
  channel_.send_preamble();
  const uint32_t version = channel_.receive_preamble();
  wire::expect(version == wire::kProtocolVersion,
               "the client speaks protocol version {}, and this server version {}", version,
               wire::kProtocolVersion);
  const wire::Frame frame = channel_.receive();
  const auto* hello = std::get_if<wire::Hello>(&frame.message);
  wire::expect(hello != nullptr && channel_.payload_left() == 0,
               "the first message is not a greeting");
  return *hello;
} catch (const wire::TimedOut&) {
  fail(ErrorCode::link_failure, "it sent no greeting within {:g} s",
       std::chrono::duration<double>(options_.greeting_timeout).count());
}

void Session::send_welcome() {
  channel_.send(wire::Welcome{version(), pool_->device(), {}, pool_->memory()});
  channel_.flush();
}

// Returns false when the client has gone. Between requests it may stay silent for ever.
bool Session::await_request(RequestHandler& handler) try {
  handler.report_reached_fences();
  if (channel_.has_input()) return !interrupted_;
  channel_.flush();
  const wire::Clock::time_point spin_end = wire::Clock::now() + spin_;
  while (handler.has_open_fences()) {
    const bool spinning = wire::Clock::now() < spin_end;
    if (channel_.await_input(spinning ? 0us : kFencePollInterval, {})) return !interrupted_;
    handler.report_reached_fences();
    std::this_thread::yield();
  }
  busy_ = false;
  while (!channel_.await_input(1h, spin_)) continue;
  busy_ = true;
  return !interrupted_;
} catch (const wire::StreamClosed&) {
  return false;
}

void Session::end_with(const Error& error) {
  busy_ = false;
  if (interrupted_) return;
  log::warn("dropping {}: {}", name_, error.what());
  try {
    channel_.set_patience({.timeout = kCloseTimeout});
    const ErrorCode code = wire::is_fatal(error.code()) ? error.code() : ErrorCode::device_failure;
    channel_.send(wire::Failure{0, code, fmt::format("it dropped this client: {}", error.what())});
  } catch (const std::exception& reason) {
    log::debug("cannot tell {} why: {}", name_, reason.what());
  }
  channel_.close(kCloseTimeout);
}

}  // namespace outboard
