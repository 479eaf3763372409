#pragma once

#include <deque>
#include <optional>

#include "client/bottleneck.h"
#include "client/lifeline.h"
#include "wire/run_length.h"

namespace outboard {

/// The client's end of a session: sends requests, and matches the replies to them. A connection
/// that breaks only makes a call take longer. Its errors name the server. After a fatal one, every
/// call throws it again.
class ServerLink {
 public:
  ServerLink(Route route, const WorkspaceOptions& workspace, const LinkOptions& options);

  const wire::Welcome& welcome() const { return lifeline_.welcome(); }
  uint64_t resumptions() const { return lifeline_.resumptions(); }

  /// These may leave their request in the buffer, and wait if much is under way already.
  void post(const wire::Message& request);
  void post_write(const wire::Write& request, std::span<const std::byte> bytes);
  void post_read(const wire::Read& request, std::span<std::byte> destination);
  FenceId post_fence();
  void flush();
  /// After a load: gives back the buffers that it needed.
  void shrink() { conversation_.outbox().shrink(); }

  /// Waits for the answer, and throws if the server refuses this very request.
  template <typename Answer>
  Answer ask(const wire::Message& request) {
    wire::Message answer = exchange(request);
    if (auto* expected = std::get_if<Answer>(&answer)) return std::move(*expected);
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

  void require_fence(FenceId fence) const;
  template <typename Action>
  void guarded(const Action& action);
  template <typename Action>
  void persist(const Action& action);
  template <typename Condition>
  void receive_until(const Condition& holds);
  [[noreturn]] void break_with(const Error& cause);
  void await_window();
  void flush_if_due();
  void send_data(std::span<const std::byte> chunk);
  wire::Message exchange(const wire::Message& request);
  void receive_arrived();
  void receive_one();
  void take_data(const wire::Data& data);
  void take_failure(wire::Failure failure);
  void note_waiting(const std::string& reason);

  Lifeline lifeline_;
  wire::Conversation& conversation_;
  const std::string& name_;
  std::vector<wire::ByteRun> runs_;
  std::vector<std::byte> coded_row_;

  std::deque<PendingRead> reads_;
  uint64_t unread_bytes_ = 0;  // Of all of them.
  uint64_t question_ = 0;      // The request that `exchange` waits on.
  std::optional<wire::Message> answer_;
  FenceId last_fence_ = 0;
  FenceId reached_ = 0;
  std::optional<wire::Clock::time_point> silent_since_;  // As far as `poll` has seen.
  bool server_waits_ = false;
  TokenTimer timer_;
  LinkWatch watch_;

  std::optional<wire::Failure> failure_;
  std::optional<Error> fatal_;
};

}  // namespace outboard
