#include "server/request_handler.h"

#include <utility>

#include "base/log.h"
#include "wire/transfer.h"

namespace outboard {

template <typename Action>
void RequestHandler::reply_if_refused(uint64_t request, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    if (wire::is_fatal(error.code())) throw;
    log::debug("refused request {}: {}", request, error.what());
    reply_now(wire::Failure{request, error.code(), error.what()});
  }
}

void RequestHandler::handle(wire::Frame frame) {
  if (!busy_since_) busy_since_ = wire::Clock::now();
  reply_if_refused(frame.sequence, [&] {
    if (const auto* unknown = std::get_if<wire::Unknown>(&frame.message)) {
      channel_.skip_payload();
      fail(ErrorCode::unsupported, "this server does not know requests of kind {}", unknown->kind);
    }
    wire::expect(channel_.payload_left() == 0, "frame {} has a payload that nothing asked for",
                 frame.sequence);
    std::visit(
        [&, this](auto& request) {
          if constexpr (requires { this->serve(request); }) {
            this->serve(request);
          } else {
            fail(ErrorCode::protocol, "frame {} is not a request", frame.sequence);
          }
        },
        frame.message);
  });
}

// The next request may take minutes. Only a read's data waits, for the fence that follows it.
void RequestHandler::reply_now(const wire::Message& reply) {
  channel_.send(reply);
  channel_.flush();
}

void RequestHandler::report_reached_fences() {
  FenceId reached = reported_fence_;
  while (reached < last_fence_ && workspace_.poll(reached + 1)) ++reached;
  report_fences_through(reached);
}

void RequestHandler::report_fences_through(FenceId fence) {
  if (fence <= reported_fence_) return;
  reply_if_refused(0, [&] { workspace_.wait(fence); });
  const wire::Clock::time_point now = wire::Clock::now();
  const std::chrono::duration<float> busy = now - std::exchange(busy_since_, {}).value_or(now);
  reply_now(wire::Reached{fence, busy.count()});
  reported_fence_ = fence;
}

void RequestHandler::send_data(wire::Coding coding, std::span<const std::byte> bytes) {
  const wire::Clock::time_point start = wire::Clock::now();
  if (coding == wire::Coding::plain) {
    wire::send_plain(channel_, bytes);
  } else {
    channel_.send(wire::Data{coding}, bytes);
  }
  if (busy_since_) *busy_since_ += wire::Clock::now() - start;
}

void RequestHandler::serve(const wire::QueryMemory& /*query*/) { reply_now(workspace_.memory()); }

void RequestHandler::serve(const wire::Allocate& call) {
  reply_now(wire::Allocated{workspace_.allocate(call.bytes)});
}

void RequestHandler::serve(const wire::Free& call) { workspace_.free(call.buffer); }

void RequestHandler::serve(const wire::Write& call) {
  wire::TransferReader transfer(channel_, call.to.bytes);
  const ByteSource source = [&transfer](std::span<std::byte> piece) { transfer.read(piece); };
  try {
    if (call.weight) {
      workspace_.write_weight_from(call.to, source);
    } else {
      workspace_.write_from(call.to, source);
    }
  } catch (const Error& error) {
    if (!wire::is_fatal(error.code())) transfer.skip_rest();
    throw;
  }
}

void RequestHandler::serve(const wire::Fill& call) { workspace_.fill(call.to, call.value); }

void RequestHandler::serve(const wire::Copy& call) { workspace_.copy(call.to, call.from); }

// Each piece is a whole frame, so a Failure can follow any of them.
void RequestHandler::serve(const wire::Read& call) {
  // The read waits for all earlier work, and news of a fence should not wait with it.
  while (has_open_fences()) report_fences_through(reported_fence_ + 1);
  if (call.logits != wire::LogitRows{}) wire::check_logit_rows(call.logits, call.from.bytes);
  logit_encoder_.start(call.logits);
  const wire::LogitEncoder::Sink send =
      [this](wire::Coding coding, std::span<const std::byte> bytes) { send_data(coding, bytes); };
  workspace_.read_to(call.from,
                     [&](std::span<const std::byte> piece) { logit_encoder_.encode(piece, send); });
}

void RequestHandler::serve(const wire::MarkWeight& call) { workspace_.mark_weight(call.region); }

void RequestHandler::serve(wire::Prepare& call) {
  workspace_.prepare(std::move(call.graph));
  ++counts_.graphs_prepared;
}

void RequestHandler::serve(const wire::Drop& call) { workspace_.drop(call.plan); }

void RequestHandler::serve(const wire::Run& call) {
  workspace_.run(call.plan);
  ++counts_.graphs_run;
}

void RequestHandler::serve(const wire::Fence& /*call*/) {
  try {
    last_fence_ = workspace_.fence();
  } catch (const Error& error) {
    // The client has counted this fence, and would wait for it for ever.
    fail(ErrorCode::device_failure, "cannot set a fence: {}", error.what());
  }
}

void RequestHandler::serve(const wire::QueryTime& query) {
  report_fences_through(std::min(std::max(query.first, query.second), last_fence_));
  reply_now(wire::Elapsed{workspace_.seconds_between(query.first, query.second)});
}

}  // namespace outboard
