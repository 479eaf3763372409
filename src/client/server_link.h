#pragma once

#include <deque>
#include <optional>

#include "client/bottleneck.h"
#include "wire/address.h"
#include "wire/channel.h"
#include "wire/run_length.h"

namespace outboard {

struct LinkOptions {
  /// For the connection, and again for the greeting.
  std::chrono::milliseconds connect_timeout{5'000};
  /// For any sign of life while an answer is due. A busy server gives one every second or two.
  std::chrono::milliseconds silence_timeout{20'000};
};

/// The client's end of a connection: sends requests, and matches the replies to them. Its errors
/// name the server. After a fatal one, every call throws it again.
class ServerLink {
 public:
  /// Greets the server at the other end of `stream`, which errors call `name`.
  ServerLink(std::unique_ptr<wire::ByteStream> stream, std::string name, const wire::Hello& hello,
             const LinkOptions& options);
  ~ServerLink();
  ServerLink(const ServerLink&) = delete;
  ServerLink& operator=(const ServerLink&) = delete;

  const wire::Welcome& welcome() const { return welcome_; }

  /// These may leave their request in the buffer.
  void post(const wire::Message& request);
  void post_write(const wire::Write& request, std::span<const std::byte> bytes);
  void post_read(const wire::Read& request, std::span<std::byte> destination);
  FenceId post_fence();
  void flush();

  /// Waits for the answer, and throws if the server refuses this very request.
  template <typename Answer>
  Answer ask(const wire::Message& request) {
    const wire::Message answer = exchange(request);
    if (const auto* expected = std::get_if<Answer>(&answer)) return *expected;
    break_with(Error(ErrorCode::protocol, "it answered another question"));
  }

  /// Both flush, unless the fence is known to have been reached.
  void await(FenceId fence);
  bool poll(FenceId fence);
  /// Throws the first failure of a posted request since the last call, if there was one.
  void raise_failure();

 private:
  struct PendingRead {
    uint64_t request;
    FenceId fences_before;
    std::span<std::byte> rest;
    wire::LogitRows logits;
  };
  /// What has come during one `await`.
  struct Arrivals {
    std::optional<wire::Clock::time_point> first_logits;
    uint64_t received_by_then = 0;  ///< The channel's count.
    uint64_t logit_bytes = 0;
    bool logits_are_exact = true;
    double server_seconds = 0;
  };

  void require_fence(FenceId fence) const;
  template <typename Action>
  void guarded(const Action& action);
  [[noreturn]] void break_with(const Error& cause);
  void greet(const wire::Hello& hello);
  wire::Message exchange(const wire::Message& request);
  void watch_link(wire::Clock::time_point waiting_since);
  void receive_arrived();
  void receive_one();
  void take_data(const wire::Data& data);
  void take_failure(wire::Failure failure);

  std::string name_;
  LinkOptions options_;
  wire::Channel channel_;
  wire::Welcome welcome_;
  std::vector<wire::ByteRun> runs_;
  std::vector<std::byte> coded_row_;

  std::deque<PendingRead> reads_;
  uint64_t question_ = 0;  // The request that `exchange` waits on.
  std::optional<wire::Message> answer_;
  FenceId last_fence_ = 0;
  FenceId reached_ = 0;
  std::optional<wire::Clock::time_point> silent_since_;  // As far as `poll` has seen.
  Arrivals arrivals_;
  LinkWatch watch_;

  std::optional<wire::Failure> failure_;
  std::optional<Error> fatal_;
};

/// Connects over TCP and greets.
std::unique_ptr<ServerLink> connect_to_server(const wire::Address& address,
                                              const wire::Hello& hello,
                                              const LinkOptions& options = {});

/// What a server says of itself, without opening a workspace there.
wire::Welcome describe_server(const wire::Address& address, const LinkOptions& options = {});

}  // namespace outboard
