// The arithmetic of shrinking a row of logits. A row is floats at any alignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace outboard::wire {

/// `halves` is half as long as `row`. Returns false if a finite value would become infinite.
bool narrow_row(std::span<const std::byte> row, std::span<std::byte> halves);
void widen_row(std::span<const std::byte> halves, std::span<std::byte> row);
void fill_row(float value, std::span<std::byte> row);

struct KeptLogit {
  uint32_t index;
  float value;
};

/// Finds the largest values of a row. It keeps its memory from one row to the next.
class TopSelector {
 public:
  /// `keep` is less than half the row's length. Returns false if no floor can stand for the rest:
  /// the row holds NaN or +infinity, or nearly all of it is -infinity.
  bool select(std::span<const std::byte> row, size_t keep);

  /// In the row's order.
  std::span<const KeptLogit> kept() const { return kept_; }
  /// Finite, and less than every kept value.
  float floor() const { return floor_; }

 private:
  std::vector<float> maxima_;
  std::vector<KeptLogit> ranked_;
  std::vector<KeptLogit> kept_;
  float floor_ = 0;
};

}  // namespace outboard::wire
