// The arithmetic of the fast kernels, on plain arrays and one thread. It is compiled once for each
// instruction set; the kernels, which cut up the work and know about tensors, only once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "graph/op.h"
#include "tensor/type.h"

namespace outboard::cpu::simd {

/// Rows without gaps, `stride` bytes apart.
struct Rows {
  Type type;
  const std::byte* data;
  int64_t stride;
  int64_t count;
};

/// Arrays of `count` elements. A result may be the very same array as an input.
struct RowRoutines {
  /// From any real type. Row i goes to `to + i * to_stride`.
  void (*decode)(const Rows& from, int64_t count, float* to, int64_t to_stride);
  void (*encode_f16)(const float* from, int64_t count, std::byte* to);
  void (*encode_bf16)(const float* from, int64_t count, std::byte* to);
  /// add, subtract, multiply or divide
  void (*combine)(Op op, const float* left, const float* right, int64_t count, float* to);
  /// (x - origin) * factor + bias
  void (*rescale)(const float* x, int64_t count, float origin, float factor, float bias, float* to);
  void (*apply)(Function function, const float* x, int64_t count, float* to);
  float (*sum)(const float* x, int64_t count);
  float (*squared_distance)(const float* x, int64_t count, float origin);
  /// At least `least`.
  float (*maximum)(const float* x, int64_t count, float least);
  /// Adds slope * mask; a masked score becomes minus infinity, whatever it was.
  void (*add_mask)(float* scores, const float* mask, int64_t count, float slope);
  /// Replaces x by exp(x - peak), and returns the sum.
  float (*exponentiate)(float* x, int64_t count, float peak);
};

/// A matrix of floats that are read one at a time, so that either stride may be anything.
struct Scalars {
  const float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
};

/// Products in float32. A panel is a matrix that is Routines::panel_width floats wide.
struct FloatRoutines {
  /// sums[j * sums_stride + i] += (row i of weights) . (row j of x). The weights are of a float
  /// type, and x is f32.
  void (*add_dots)(const Rows& weights, const Rows& x, int64_t depth, float* sums,
                   int64_t sums_stride);
  /// sums += left * panel
  void (*add_product)(const Scalars& left, const float* panel, int64_t panel_stride, float* sums,
                      int64_t sums_stride);
  /// One step of a running softmax down each column of a panel: turns scores into weights, updates
  /// the column's peak and total, and rescales the panel of sums to the new peak.
  void (*weigh_columns)(float* scores, int64_t cells, float* peaks, float* totals, float* sums,
                        int64_t sum_rows);
  /// to[j] = (column j of left) . (column j of right), of two matrices without gaps.
  void (*dot_columns)(const float* left, const float* right, int64_t rows, int64_t columns,
                      float* to);
};

inline constexpr int kGroupElements = 32;

/// Activations as the quantised products want them: element i is about scale * levels[i].
struct Group {
  int8_t levels[kGroupElements];
  float scale;
  float sum;  ///< Of the elements as rounded.
  float half_sums[2];
};

/// Products with one panel of packed weights (see packed_layout.h) that is `blocks` blocks long.
struct PanelRoutines {
  /// Writes panel_width sums.
  void (*multiply_row)(const std::byte* panel, int64_t blocks, const Group* x, float* sums);
  /// x is [tile][group][tile_rows]. Writes panel_width sums for each of its rows.
  void (*multiply_tiles)(const std::byte* panel, int64_t blocks, const Group* x, int64_t tiles,
                         float* sums);
};

struct QuantisedRoutines {
  int tile_rows;
  /// Group i goes to `to[i * stride]`.
  void (*quantise)(const float* x, int64_t groups, Group* to, int64_t stride);
  PanelRoutines (*for_type)(Type type);
};

inline constexpr int kMaxPanelWidth = 32;

struct Routines {
  std::string_view instruction_set;
  int panel_width;  ///< Two vectors of floats.
  RowRoutines rows;
  FloatRoutines floats;
  QuantisedRoutines quantised;
};

/// Those that this processor can run, best first. Empty if it has no vector instructions.
std::span<const Routines> available_routines();

}  // namespace outboard::cpu::simd
