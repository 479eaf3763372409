#pragma once

#include <cstddef>
#include <vector>

#include "graph/graph.h"

namespace outboard::check {

/// How far a row of results may be from the reference: the root mean square of its errors over
/// that of its values. No single element may be off by more than kOutlierFactor times as much.
/// A result that is stored in fewer bits than a float is allowed its rounding on top.
namespace tolerance {
inline constexpr double kExact = 0;  ///< The same bytes.
inline constexpr double kFloat32 = 1e-5;
/// A float angle of 30,000 radians is itself uncertain by 0.002.
inline constexpr double kDistantRope = 4e-3;
/// Products whose activations may be rounded first: to f16, to bf16, or to blocks of int8.
inline constexpr double kF16Product = 2e-3;
inline constexpr double kBf16Product = 8e-3;
inline constexpr double kInt8Product = 2e-2;
inline constexpr double kOutlierFactor = 5;

constexpr double of_product(Type weights) {
  if (is_quantised(weights)) return kInt8Product;
  if (weights == Type::f32) return kFloat32;
  return weights == Type::f16 ? kF16Product : kBf16Product;
}
}  // namespace tolerance

/// The buffer ids in a trial's graph. A run puts its workspace's own in their place.
inline constexpr BufferId kDataBuffer = 1;
inline constexpr BufferId kWeightBuffer = 2;

/// Every byte that holds no input. It reads as NaN in every real type, and as -1 in an id.
inline constexpr std::byte kDirty{0xff};

struct BoundWeight {
  uint64_t offset = 0;
  std::vector<std::byte> bytes;
};

/// A graph, the memory that it starts from, and how its results are judged.
struct Trial {
  Graph graph;
  std::vector<std::byte> data;
  std::vector<BoundWeight> weights;  ///< By rising offset.
  double tolerance = tolerance::kExact;
  /// Rows count as at least this large. For rows so short that their values may all cancel.
  double least_scale = 0;
  bool index_fault = false;  ///< Waiting must report an id outside its table.
};

}  // namespace outboard::check
