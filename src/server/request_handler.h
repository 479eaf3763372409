#pragma once

#include <optional>

#include "runtime/local_workspace.h"
#include "wire/channel.h"
#include "wire/logit_codec.h"

namespace outboard {

struct WorkCounts {
  uint64_t graphs_run = 0;
  uint64_t graphs_prepared = 0;
};

/// Turns one client's requests into calls on its workspace, and their outcomes into replies.
class RequestHandler {
 public:
  RequestHandler(LocalWorkspace& workspace, wire::Channel& channel, WorkCounts& counts)
      : workspace_(workspace), channel_(channel), counts_(counts) {}

  /// A refusal becomes a reply. Throws only what ends the connection.
  void handle(wire::Frame frame);

  /// Fences are not waited for, so that the device's queue stays full while the client has more.
  bool has_open_fences() const { return reported_fence_ < last_fence_; }
  void report_reached_fences();

 private:
  template <typename Action>
  void reply_if_refused(uint64_t request, const Action& action);
  void reply_now(const wire::Message& reply);
  void report_fences_through(FenceId fence);
  void send_data(wire::Coding coding, std::span<const std::byte> bytes);

  void serve(const wire::QueryMemory& query);
  void serve(const wire::Allocate& call);
  void serve(const wire::Free& call);
  void serve(const wire::Write& call);
  void serve(const wire::Fill& call);
  void serve(const wire::Copy& call);
  void serve(const wire::Read& call);
  void serve(const wire::MarkWeight& call);
  void serve(wire::Prepare& call);
  void serve(const wire::Drop& call);
  void serve(const wire::Run& call);
  void serve(const wire::Fence& call);
  void serve(const wire::QueryTime& query);

  LocalWorkspace& workspace_;
  wire::Channel& channel_;
  WorkCounts& counts_;
  wire::LogitEncoder logit_encoder_;
  std::optional<wire::Clock::time_point> busy_since_;  // Moves on by the time spent sending.
  FenceId last_fence_ = 0;
  FenceId reported_fence_ = 0;
};

}  // namespace outboard
