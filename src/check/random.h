#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

namespace outboard::check {

/// SplitMix64. Unlike the standard distributions, a seed gives the same values everywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15ULL;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9ULL;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebULL;
    return mixed ^ (mixed >> 31);
  }

  int64_t below(int64_t end) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(end)); }
  /// Both ends included.
  int64_t between(int64_t least, int64_t most) { return least + below(most - least + 1); }
  bool one_in(int64_t count) { return below(count) == 0; }
  float uniform(float least, float most) {
    return least + (most - least) * (static_cast<float>(bits() >> 40) * 0x1p-24F);
  }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  template <typename Range>
  auto pick(const Range& choices) {
    return choices[below(std::ssize(choices))];
  }

  void fill(std::span<std::byte> bytes) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(bits());
  }
  std::vector<std::byte> bytes(size_t count) {
    std::vector<std::byte> result(count);
    fill(result);
    return result;
  }

  /// `count` different numbers below `end`.
  std::vector<int64_t> distinct(int64_t count, int64_t end) {
    std::vector<int64_t> all(end);
    for (int64_t i = 0; i < end; ++i) all[i] = i;
    for (int64_t i = 0; i < count; ++i) std::swap(all[i], all[between(i, end - 1)]);
    all.resize(count);
    return all;
  }

 private:
  uint64_t state_;
};

}  // namespace outboard::check
