#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

namespace outboard {

/// One line that redraws itself, and shows only on a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(std::FILE* stream = stderr)
      : stream_(stream), on_terminal_(isatty(fileno(stream)) != 0) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { end_line(); }

  /// `amount` says `done` and `total` for people. The line ends when they are equal.
  void show(std::string_view label, uint64_t done, uint64_t total, std::string_view amount) {
    const auto now = std::chrono::steady_clock::now();
    if (!on_terminal_ || (line_is_open_ && done < total && now - drawn_at_ < kPause)) return;
    const double share = done < total ? static_cast<double>(done) / static_cast<double>(total) : 1;
    const std::string filled(static_cast<size_t>(share * kCells), '#');
    const std::string line = fmt::format("\r{:.24} [{:{}}] {:3}% {}\x1b[K", label, filled, kCells,
                                         static_cast<int>(share * 100), amount);
    std::fputs(line.c_str(), stream_);
    std::fflush(stream_);
    drawn_at_ = now;
    line_is_open_ = true;
    if (done >= total) end_line();
  }

 private:
  static constexpr int kCells = 20;
  static constexpr std::chrono::milliseconds kPause{100};

  void end_line() {
    if (line_is_open_) std::fputc('\n', stream_);
    line_is_open_ = false;
  }

  std::FILE* stream_;
  bool on_terminal_;
  bool line_is_open_ = false;
  std::chrono::steady_clock::time_point drawn_at_;
};

}  // namespace outboard
