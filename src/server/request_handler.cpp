#include "server/request_handler.h"

#include <utility>

#include "base/log.h"
#include "base/text.h"

namespace outboard {
namespace {

// A client copies what is unacknowledged when its write returns. For a graph's inputs that delays
// the run, so they are acknowledged frame by frame. Otherwise it only has to keep the window open.
constexpr uint64_t kAcknowledgedInputBytes = wire::kMaxPayloadBytes;
constexpr uint64_t kAcknowledgedBytes = wire::kWindowBytes / 4;
// More than a client that keeps to the window can leave behind.
constexpr uint64_t kMaxKeptReplyBytes = 2 * wire::kWindowBytes;
// Below this, a row's frame would be longer than the row.
constexpr uint64_t kShortestCodedRowBytes = 256;

}  // namespace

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

// A request is served to its end whatever becomes of the connection. Its replies stay in the
// outbox.
template <typename Sending>
void RequestHandler::transmit(const Sending& sending) {
  if (broken_) return;
  const wire::Clock::time_point start = wire::Clock::now();
  try {
    sending();
  } catch (const wire::StreamClosed& cause) {
    broken_ = cause.what();
  }
  if (busy_since_) *busy_since_ += wire::Clock::now() - start;
}

void RequestHandler::throw_if_broken() {
  if (broken_) throw wire::StreamClosed(*broken_);
}

void RequestHandler::attach(std::shared_ptr<wire::Channel> channel, uint64_t acknowledged) {
  conversation_.outbox().acknowledge(acknowledged);
  recall_reads();
  conversation_.attach(std::move(channel));
  broken_.reset();
  busy_since_.reset();
  // The old connection may have been read further since the Welcome.
  if (conversation_.received() > 0) conversation_.acknowledge();
  conversation_.flush();
}

void RequestHandler::handle(wire::Frame frame) {
  if (!busy_since_) busy_since_ = wire::Clock::now();
  if (const uint64_t kept = conversation_.outbox().bytes(); kept > kMaxKeptReplyBytes) {
    fail(ErrorCode::protocol, "it has not acknowledged {} of replies, and the limit is {}",
         format_bytes(kept), format_bytes(kMaxKeptReplyBytes));
  }
  wire::expect(frame.header.sequence != 0, "a request has no number");
  const auto* data = std::get_if<wire::Data>(&frame.message);
  if (write_.bytes_left() > 0) {
    wire::expect(data != nullptr && conversation_.payload_left() > 0,
                 "a write lacks {} of its bytes", write_.bytes_left());
    reply_if_refused(write_.request(), [&] { write_.take(*data); });
  } else {
    reply_if_refused(frame.header.sequence, [&] { dispatch(frame); });
  }
  acknowledge_if_due(data != nullptr && !write_.is_weight() &&
                     frame.header.payload_bytes > wire::kCopiedBytes);
  throw_if_broken();
}

void RequestHandler::dispatch(wire::Frame& frame) {
  if (const auto* unknown = std::get_if<wire::Unknown>(&frame.message)) {
    conversation_.skip_payload();
    fail(ErrorCode::unsupported, "this server does not know requests of kind {}", unknown->kind);
  }
  const uint64_t sequence = frame.header.sequence;
  wire::expect(conversation_.payload_left() == 0, "frame {} has a payload that nothing asked for",
               sequence);
  // Any other request may change what has been read. A token's first has acknowledged it all.
  if (!std::holds_alternative<wire::Read>(frame.message) &&
      !std::holds_alternative<wire::Fence>(frame.message)) {
    recall_reads();
  }
  std::visit(
      [&, this](auto& request) {
        if constexpr (requires { this->serve(request); }) {
          this->serve(request);
        } else {
          fail(ErrorCode::protocol, "frame {} is not a request", sequence);
        }
      },
      frame.message);
}

void RequestHandler::acknowledge_if_due(bool is_input) {
  const uint64_t due_at = is_input ? kAcknowledgedInputBytes : kAcknowledgedBytes;
  if (conversation_.unacknowledged_cost() < due_at) return;
  conversation_.acknowledge();
  transmit([this] { conversation_.flush(); });
}

void RequestHandler::recall_reads() try {
  conversation_.outbox().recall(
      [this](Region from, std::span<std::byte> bytes) { workspace_.read(from, bytes); });
} catch (const Error& error) {
  if (wire::is_fatal(error.code())) throw;
  fail(ErrorCode::device_failure, "cannot repeat a read: {}", error.what());
}

// The next request may take minutes. Only a read's data waits, for the fence that follows it.
void RequestHandler::reply_now(const wire::Message& reply) {
  conversation_.post(reply);
  transmit([this] { conversation_.flush(); });
}

void RequestHandler::report_reached_fences() {
  if (!has_open_fences()) return;
  FenceId reached = reported_fence_;
  while (reached < last_fence_ && workspace_.poll(reached + 1)) ++reached;
  report_fences_through(reached);
  throw_if_broken();
}

void RequestHandler::report_all_fences() {
  while (has_open_fences()) report_fences_through(reported_fence_ + 1);
}

void RequestHandler::report_fences_through(FenceId fence) {
  if (fence <= reported_fence_) return;
  reply_if_refused(0, [&] { workspace_.wait(fence); });
  const wire::Clock::time_point now = wire::Clock::now();
  const std::chrono::duration<float> busy = now - std::exchange(busy_since_, {}).value_or(now);
  reply_now(wire::Reached{fence, busy.count()});
  reported_fence_ = fence;
}

void RequestHandler::serve(const wire::QueryMemory& /*query*/) { reply_now(workspace_.memory()); }

void RequestHandler::serve(const wire::Allocate& call) {
  reply_now(wire::Allocated{workspace_.allocate(call.bytes)});
}

void RequestHandler::serve(const wire::Free& call) { workspace_.free(call.buffer); }

void RequestHandler::serve(const wire::Write& call) {
  write_.start(call, conversation_.received());
}

void RequestHandler::serve(const wire::Fill& call) { workspace_.fill(call.to, call.value); }

void RequestHandler::serve(const wire::Copy& call) { workspace_.copy(call.to, call.from); }

// Each piece is a whole frame, so a Failure can follow any of them. The workspace never waits for
// the client: what the socket has no room for is copied, and sent afterwards.
void RequestHandler::serve(const wire::Read& call) {
  report_all_fences();  // The read waits for all earlier work, and they should not wait with it.
  require(call.from.bytes <= wire::kMaxReadBytes, "a read is at most {} bytes long, not {}",
          wire::kMaxReadBytes, call.from.bytes);
  if (call.logits != wire::LogitRows{}) wire::check_logit_rows(call.logits, call.from.bytes);
  logit_encoder_.start(call.logits.bytes() >= kShortestCodedRowBytes ? call.logits
                                                                     : wire::LogitRows{});
  wire::Outbox& outbox = conversation_.outbox();
  Region origin{call.from.buffer, call.from.offset, 0};
  const wire::LogitEncoder::Sink send = [&](wire::Coding coding, std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      origin.offset += origin.bytes;
      origin.bytes = std::min<uint64_t>(bytes.size(), wire::kMaxPayloadBytes);
      conversation_.lend(wire::Data{coding}, bytes.first(origin.bytes));
      bytes = bytes.subspan(origin.bytes);
      if (outbox.is_due()) transmit([this] { conversation_.push(); });
      if (logit_encoder_.shrinks()) {
        outbox.copy_lent();
      } else {
        outbox.forget_lent(origin);
      }
    }
  };
  workspace_.read_to(call.from,
                     [&](std::span<const std::byte> piece) { logit_encoder_.encode(piece, send); });
  if (outbox.is_due()) transmit([this] { conversation_.flush(); });
}

void RequestHandler::serve(const wire::MarkWeight& call) { workspace_.mark_weight(call.region); }

void RequestHandler::serve(const wire::ListWeights& /*query*/) {
  reply_now(wire::WeightList{workspace_.list_weights()});
}

void RequestHandler::serve(const wire::BindWeight& call) {
  workspace_.bind_weight(call.to, call.digest);
}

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
    if (wire::is_fatal(error.code())) throw;
    // The client has counted this fence, and would wait for it for ever.
    fail(ErrorCode::device_failure, "cannot set a fence: {}", error.what());
  }
}

void RequestHandler::serve(const wire::QueryTime& query) {
  report_fences_through(std::min(std::max(query.first, query.second), last_fence_));
  reply_now(wire::Elapsed{workspace_.seconds_between(query.first, query.second)});
}

}  // namespace outboard
