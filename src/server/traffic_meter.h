#pragma once

#include <deque>

#include "server/status.h"
#include "wire/byte_stream.h"

namespace outboard {

/// A client's totals.
struct Traffic {
  uint64_t graphs_run = 0;
  uint64_t bytes_received = 0;
  uint64_t bytes_sent = 0;
};

/// Turns totals into rates over the last few seconds.
class TrafficMeter {
 public:
  void sample(const Traffic& totals) {
    const wire::Clock::time_point now = wire::Clock::now();
    samples_.push_back({now, totals});
    while (now - samples_.front().time > kSpan) samples_.pop_front();
  }

  void report(const Traffic& totals, ClientStatus& status) const {
    const auto& [time, before] = samples_.front();
    const double seconds = wire::seconds_of(wire::Clock::now() - time);
    const auto rate = [&](uint64_t Traffic::* total) {
      return seconds > 0 ? static_cast<double>(totals.*total - before.*total) / seconds : 0;
    };
    status.graphs_run = totals.graphs_run;
    status.bytes_received = totals.bytes_received;
    status.bytes_sent = totals.bytes_sent;
    status.graphs_per_second = rate(&Traffic::graphs_run);
    status.received_bytes_per_second = rate(&Traffic::bytes_received);
    status.sent_bytes_per_second = rate(&Traffic::bytes_sent);
  }

 private:
  static constexpr std::chrono::seconds kSpan{3};

  struct Sample {
    wire::Clock::time_point time;
    Traffic totals;
  };
  std::deque<Sample> samples_{{wire::Clock::now(), {}}};
};

}  // namespace outboard
