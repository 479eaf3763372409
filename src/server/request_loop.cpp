#include "server/request_loop.h"

#include <thread>
#include <utility>

namespace outboard {
namespace {

constexpr std::chrono::microseconds kFencePollInterval{100};
constexpr std::chrono::milliseconds kPhasePollInterval{100};

// A fence ends a step, whose results are of use. The rest of a model is not.
bool ends_a_drain(const wire::Message& request) {
  const auto* write = std::get_if<wire::Write>(&request);
  return std::holds_alternative<wire::Fence>(request) || (write != nullptr && write->weight);
}

}  // namespace

void RequestLoop::run() {
  while (await_request()) {
    std::optional<wire::Frame> frame = conversation_.receive();
    if (!frame) continue;
    const bool may_be_last = ends_a_drain(frame->message);
    handler_.handle(std::move(*frame));
    if (may_be_last && activity_.phase == Activity::Phase::draining) break;
  }
  if (activity_.phase == Activity::Phase::ending) return;
  handler_.report_all_fences();
  conversation_.flush();
}

// Between frames, a client may stay silent for ever.
bool RequestLoop::await_request() {
  using Phase = Activity::Phase;
  wire::Channel& channel = *conversation_.channel();
  if (activity_.phase == Phase::ending) return false;
  handler_.report_reached_fences();
  if (channel.has_input()) return true;
  conversation_.flush();
  const wire::Clock::time_point spin_end = wire::Clock::now() + spin_;
  while (handler_.has_open_fences() && activity_.phase == Phase::serving) {
    const bool spinning = wire::Clock::now() < spin_end;
    if (channel.await_input(spinning ? kFencePollInterval.zero() : kFencePollInterval, {})) {
      return true;
    }
    handler_.report_reached_fences();
    std::this_thread::yield();
  }
  activity_.busy = false;
  bool has_input = false;
  for (wire::Clock::duration spin = spin_; !has_input && activity_.phase == Phase::serving;) {
    has_input = channel.await_input(kPhasePollInterval, std::exchange(spin, {}));
  }
  activity_.busy = true;
  return has_input && activity_.phase != Phase::ending;
}

}  // namespace outboard
