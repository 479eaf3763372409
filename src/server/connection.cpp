#include "server/connection.h"

#include <utility>

namespace outboard {

// A client also waits while its own requests crawl over a slow link to an idle server.
void Pulse::beat(wire::Channel& channel, bool busy, const wire::Alive& alive,
                 uint64_t acknowledged) {
  const uint64_t received = channel.bytes_received();
  const bool has_heard = std::exchange(received_, received) != received;
  const bool is_quiet = (busy || has_heard) && channel.bytes_sent() == sent_;
  quiet_intervals_ = is_quiet ? quiet_intervals_ + 1 : 0;
  const bool is_due = quiet_intervals_ >= 2 || (busy && !alive.waiting_for.empty());
  if (channel.push() && is_due) {
    channel.queue(alive, acknowledged);
    channel.push();
    quiet_intervals_ = 0;
  }
  sent_ = channel.bytes_sent();
}

}  // namespace outboard
