#include "client/server_link.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "wire/logit_codec.h"

namespace outboard {

ServerLink::ServerLink(Route route, const WorkspaceOptions& workspace, const LinkOptions& options)
    : lifeline_(std::move(route), workspace, options),
      conversation_(lifeline_.conversation()),
      name_(lifeline_.server_name()) {}

template <typename Action>
void ServerLink::guarded(const Action& action) {
  if (fatal_) throw Error(*fatal_);
  try {
    action();
  } catch (const Refused& refusal) {
    break_with(Error(wire::is_fatal(refusal.code()) ? refusal.code() : ErrorCode::link_failure,
                     refusal.what()));
  } catch (const Error& error) {
    if (wire::is_fatal(error.code())) break_with(error);
    throw;
  } catch (const std::bad_alloc&) {
    // Half a write may have been posted, and the outbox may point into the caller's memory.
    break_with(Error(ErrorCode::link_failure, "this machine is out of memory"));
  }
}

void ServerLink::break_with(const Error& cause) {
  lifeline_.abandon();
  fatal_.emplace(cause.code(), fmt::format("lost the server at {}: {}", name_, cause.what()));
  throw Error(*fatal_);
}

// Flushes, and then acts; and does both again on a new connection, if that one breaks.
template <typename Action>
void ServerLink::persist(const Action& action) {
  for (;;) {
    try {
      conversation_.flush([this] { receive_arrived(); });
      action();
      return;
    } catch (const wire::StreamClosed& cause) {
      lifeline_.resume(cause);
      silent_since_.reset();
      timer_ = {};
    }
  }
}

template <typename Condition>
void ServerLink::receive_until(const Condition& holds) {
  persist([&] {
    while (!holds()) receive_one();
  });
}

// This bounds what both sides keep, so the server never has to wait for an acknowledgement.
void ServerLink::await_window() {
  const auto is_open = [this] {
    return std::max(conversation_.outbox().cost(), unread_bytes_) <= wire::kWindowBytes;
  };
  if (!is_open()) receive_until(is_open);
}

void ServerLink::flush_if_due() {
  if (conversation_.outbox().is_due()) persist([this] { receive_arrived(); });
}

void ServerLink::post(const wire::Message& request) {
  guarded([&] {
    await_window();
    conversation_.post(request);
    flush_if_due();
  });
}

void ServerLink::post_write(const wire::Write& request, std::span<const std::byte> bytes) {
  guarded([&] {
    await_window();
    conversation_.post(request);
    while (!bytes.empty()) {
      const std::span chunk = bytes.first(std::min<size_t>(bytes.size(), wire::kMaxPayloadBytes));
      bytes = bytes.subspan(chunk.size());
      send_data(chunk);
    }
    conversation_.outbox().copy_lent();
  });
}

void ServerLink::send_data(std::span<const std::byte> chunk) {
  await_window();
  if (wire::find_runs(chunk, runs_)) {
    conversation_.post(wire::Data{wire::Coding::runs}, std::as_bytes(std::span(runs_)));
  } else {
    conversation_.lend(wire::Data{wire::Coding::plain}, chunk);
  }
  flush_if_due();
}

void ServerLink::post_read(const wire::Read& request, std::span<std::byte> destination) {
  // A row that is longer than a read is too long to be shrunk as well.
  const wire::LogitRows rows =
      request.logits.bytes() <= wire::kMaxReadBytes ? request.logits : wire::LogitRows{};
  const uint64_t most = wire::kMaxReadBytes - wire::kMaxReadBytes % std::max(rows.bytes(), 1UL);
  guarded([&] {
    Region from = request.from;
    do {
      from.bytes = std::min(destination.size(), most);
      await_window();
      const uint64_t sequence = conversation_.post(wire::Read{from, rows});
      if (from.bytes > 0) {
        reads_.push_back({sequence, last_fence_, destination.first(from.bytes), rows});
      }
      unread_bytes_ += from.bytes;
      from.offset += from.bytes;
      destination = destination.subspan(from.bytes);
    } while (!destination.empty());
    flush_if_due();
  });
}

FenceId ServerLink::post_fence() {
  guarded([&] {
    await_window();
    conversation_.post(wire::Fence{});
    ++last_fence_;  // Before its reply can come.
    flush_if_due();
  });
  return last_fence_;
}

// A host may free its buffers after the goodbye, from the destructors of its statics.
void ServerLink::flush() {
  guarded([&] {
    if (!lifeline_.has_left()) persist([] {});
  });
}

wire::Message ServerLink::exchange(const wire::Message& request) {
  guarded([&] {
    await_window();
    answer_.reset();
    question_ = conversation_.post(request);
    receive_until([this] { return answer_.has_value(); });
    question_ = 0;
  });
  if (const auto* failure = std::get_if<wire::Failure>(&*answer_)) {
    fail(failure->code, "{}: {}", name_, failure->text);
  }
  return std::move(*answer_);
}

void ServerLink::require_fence(FenceId fence) const {
  require(fence > 0 && fence <= last_fence_, "no fence {}", fence);
}

void ServerLink::await(FenceId fence) {
  require_fence(fence);
  guarded([&] {
    if (reached_ >= fence) return;
    timer_ = {};
    receive_until([&] { return reached_ >= fence; });
    const auto token = timer_.finish(conversation_.channel()->bytes_received());
    if (!token) return;
    if (const auto warning = watch_.observe(*token, timer_.logits_are_exact())) {
      log::warn("{}: {}", name_, *warning);
    }
  });
}

bool ServerLink::poll(FenceId fence) {
  require_fence(fence);
  const auto look = [&] {
    receive_arrived();
    if (reached_ >= fence) return;
    const wire::Clock::time_point now = wire::Clock::now();
    if (!silent_since_) silent_since_ = now;
    const auto timeout = lifeline_.options().silence_timeout;
    if (now - *silent_since_ > timeout) throw wire::TimedOut("was silent", timeout);
  };
  guarded([&] {
    if (reached_ < fence) persist(look);
  });
  return reached_ >= fence;
}

void ServerLink::raise_failure() {
  if (const auto failure = std::exchange(failure_, std::nullopt)) {
    fail(failure->code, "{}: {}", name_, failure->text);
  }
}

void ServerLink::receive_arrived() {
  while (conversation_.channel()->has_input()) receive_one();
}

void ServerLink::receive_one() {
  std::optional<wire::Frame> frame = conversation_.receive();
  silent_since_.reset();
  if (!frame) return;
  wire::Message& reply = frame->message;
  if (const auto* data = std::get_if<wire::Data>(&reply)) {
    note_waiting({});
    take_data(*data);
    return;
  }
  conversation_.skip_payload();
  if (const auto* alive = std::get_if<wire::Alive>(&reply)) {
    note_waiting(alive->waiting_for);
  } else if (const auto* reached = std::get_if<wire::Reached>(&reply)) {
    wire::expect(reached->fence > reached_ && reached->fence <= last_fence_ &&
                     (reads_.empty() || reads_.front().fences_before >= reached->fence),
                 "it reported fence {} out of turn", reached->fence);
    note_waiting({});
    reached_ = reached->fence;
    timer_.add_server_seconds(reached->busy_seconds);
  } else if (auto* failure = std::get_if<wire::Failure>(&reply)) {
    take_failure(std::move(*failure));
  } else if (!std::holds_alternative<wire::Unknown>(reply)) {
    wire::expect(question_ != 0 && !answer_, "it sent an answer that nothing asked for");
    note_waiting({});
    answer_ = std::move(reply);
  }
}

// The read moves on only with a whole frame, since one that is cut comes again.
void ServerLink::take_data(const wire::Data& data) {
  const size_t bytes = conversation_.payload_left();
  wire::expect(!reads_.empty() && bytes <= reads_.front().rest.size(),
               "it sent data that no read asked for");
  PendingRead& read = reads_.front();
  if (read.logits.length > 0) {
    timer_.add_logits(bytes, read.logits.precision.is_exact(),
                      conversation_.channel()->bytes_received());
  }
  size_t filled = bytes;
  if (data.coding == wire::Coding::plain) {
    conversation_.receive_payload(read.rest.first(bytes));
  } else {
    filled = read.logits.bytes();
    wire::expect(filled > 0 && read.rest.size() % filled == 0,
                 "it sent coded data where no row of logits starts");
    coded_row_.resize(bytes);
    conversation_.receive_payload(coded_row_);
    wire::decode_logit_row(read.logits.precision, data.coding, coded_row_, read.rest.first(filled));
  }
  read.rest = read.rest.subspan(filled);
  unread_bytes_ -= filled;
  if (read.rest.empty()) reads_.pop_front();
}

void ServerLink::take_failure(wire::Failure failure) {
  if (wire::is_fatal(failure.code)) throw Error(failure.code, failure.text);
  if (question_ != 0 && failure.request == question_) {
    answer_ = std::move(failure);
    return;
  }
  if (!reads_.empty() && reads_.front().request == failure.request) {
    unread_bytes_ -= reads_.front().rest.size();
    reads_.pop_front();
  }
  if (!failure_) failure_ = std::move(failure);
}

void ServerLink::note_waiting(const std::string& reason) {
  const bool waits = !reason.empty();
  if (waits) lifeline_.excuse_standstill();
  if (std::exchange(server_waits_, waits) == waits) return;
  if (waits) {
    log::warn("waiting for the server at {}: {}", name_, reason);
  } else {
    log::info("the server at {} has taken up the work again", name_);
  }
}

}  // namespace outboard
