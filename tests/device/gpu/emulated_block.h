// A block of GPU threads on the host, a thread for each lane. Lanes meet only where an instruction
// makes them, so the two teams of a wave are free to take different branches.
#pragma once

#include <array>
#include <barrier>
#include <cstddef>
#include <cstring>
#include <deque>
#include <thread>
#include <vector>

namespace outboard::test {

inline constexpr int kWaveWidth = OUTBOARD_WAVE_WIDTH;

/// Lanes that execute an instruction together.
class Meeting {
 public:
  explicit Meeting(int lanes) : barrier_(lanes), offers_(lanes) {}

  void wait() { barrier_.arrive_and_wait(); }

  /// Returns every lane's operand.
  template <typename T>
  std::vector<T> exchange(int lane, const T& operand) {
    offers_.at(lane) = &operand;
    wait();
    std::vector<T> operands(offers_.size());
    for (size_t i = 0; i < offers_.size(); ++i) std::memcpy(&operands[i], offers_[i], sizeof(T));
    wait();
    return operands;
  }

 private:
  std::barrier<> barrier_;
  std::vector<const void*> offers_;
};

struct EmulatedThread {
  int index;
  int block_threads;
  Meeting* team;
  Meeting* wave;
  Meeting* block;

  int lane() const { return index % kWaveWidth; }
};

inline thread_local EmulatedThread emulated;

template <typename Kernel>
void run_block(int threads, const Kernel& kernel) {
  std::deque<Meeting> teams;
  std::deque<Meeting> waves;
  for (int first = 0; first < threads; first += 32) teams.emplace_back(32);
  for (int first = 0; first < threads; first += kWaveWidth) waves.emplace_back(kWaveWidth);
  Meeting block(threads);
  std::vector<std::jthread> running;
  running.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    running.emplace_back([&, i] {
      emulated = {i, threads, &teams[i / 32], &waves[i / kWaveWidth], &block};
      kernel(i);
    });
  }
}

}  // namespace outboard::test
