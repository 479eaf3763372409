// The operations and their parameters. All numbers and parameter layouts here cross the wire: they
// never change meaning, and a new parameter goes last, with zero meaning what was done before.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace outboard {

/// Shapes are written fastest dimension first. `?` marks an optional input. An input that
/// "repeats" is tiled along each dimension, whose extent must divide the result's.
enum class Op : uint16_t {
  /// (x): the same elements in row order, into any shape. Converts from any real type to any
  /// encodable one, and between f32 and i32.
  copy = 1,
  /// (table [w, r, a, b], ids [n, a, b]) -> [w, n, a, b]
  get_rows = 2,
  /// (rows [w, n, a, b], ids [n, a, b] repeating in a and b) into a table [w, r, a, b], whose other
  /// rows stay as they are. Ids must differ.
  set_rows = 3,
  /// (x), PadParameters: x with zeros around it
  pad = 4,

  /// (a, b repeating)
  add = 16,
  subtract = 17,
  multiply = 18,
  divide = 19,
  /// (x), ScaleParameters
  scale = 20,
  /// (x), ClampParameters
  clamp = 21,
  /// (x), FunctionParameters
  unary = 22,
  /// (gate, up), FunctionParameters: function(gate) * up
  gated = 23,

  /// (x), NormParameters: each row, without weight or bias
  rms_norm = 32,
  layer_norm = 33,
  /// (x [c, t, h, b], mask? [c, >= t, h, b] repeating in h and b, sinks? [h]), SoftmaxParameters.
  /// A row that is wholly masked gives zeros.
  softmax = 34,
  /// (x [d, h, t, b], positions i32 [t], divisors? [>= rotated / 2]), RopeParameters
  rope = 35,

  /// (weights [k, n, a, b], x [k, m, A, B]) -> f32 [n, m, A, B]. Each matrix of weights serves
  /// A / a (and B / b) neighbouring matrices of x.
  matmul = 48,
  /// (q [d, t, H, B], k [d, c, h, b], v [e, c, h, b], mask? and sinks? as for softmax),
  /// SoftmaxParameters -> f32 [e, H, t, B]. Heads and batches are shared as in matmul. Cells of v
  /// must be finite even where masked.
  attention = 49,
};

inline constexpr int kMaxInputs = 6;
/// Of attention's keys and values.
inline constexpr int64_t kMaxHeadSize = 1024;

enum class Function : uint32_t {  // NOLINT(performance-enum-size): a parameter word
  abs = 0,
  sign = 1,
  negate = 2,
  step = 3,
  tanh = 4,
  elu = 5,
  relu = 6,
  sigmoid = 7,
  gelu = 8,  ///< The tanh approximation.
  gelu_quick = 9,
  gelu_erf = 10,
  silu = 11,
  exp = 12,
  log = 13,
  square = 14,
  sqrt = 15,
  sin = 16,
  cos = 17,
};
inline constexpr uint32_t kFunctionCount = 18;

struct FunctionParameters {
  Function function;
};

struct PadParameters {
  struct Margins {
    uint32_t before;
    uint32_t after;
  };
  std::array<Margins, 4> axes;
};

/// x * factor + bias
struct ScaleParameters {
  float factor = 1;
  float bias = 0;
};

struct ClampParameters {
  float least;
  float most;
};

struct NormParameters {
  float epsilon;
};

/// score = soft_cap * tanh(x * scale / soft_cap) + slope(head) * mask. A sink is one more score for
/// its head, which takes probability and contributes nothing.
struct SoftmaxParameters {
  float scale = 1;
  float max_bias = 0;  ///< Sets ALiBi's slopes; at 0 they are all 1.
  float soft_cap = 0;  ///< 0 for none.
};

enum class RopePairs : uint32_t {  // NOLINT(performance-enum-size): a parameter word
  adjacent = 0,                    ///< Pair i is elements 2i and 2i + 1.
  halves = 1,                      ///< Pair i is elements i and i + rotated / 2.
};

/// Pair i turns by position * base^(-2i / rotated) / divisor[i] * s and grows by `magnitude`. With
/// YaRN, s moves from frequency_scale toward 1 by extrapolation * (a ramp that falls from 1 at pair
/// ramp_begin to 0 at pair ramp_end).
struct RopeParameters {
  int32_t rotated;  ///< The elements of a row after these are copied.
  RopePairs pairs = RopePairs::adjacent;
  float base = 10000;
  float frequency_scale = 1;
  float magnitude = 1;
  float extrapolation = 0;
  float ramp_begin = 0;
  float ramp_end = 0;
};

/// One of the structs above, as words. Unused words are zero.
struct Parameters {
  std::array<uint32_t, 16> words{};

  template <typename T>
  static Parameters of(const T& typed) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= sizeof(words));
    Parameters parameters;
    std::memcpy(parameters.words.data(), &typed, sizeof typed);
    return parameters;
  }

  template <typename T>
  T as() const {
    T typed{};
    std::memcpy(static_cast<void*>(&typed), words.data(), sizeof typed);
    return typed;
  }

  bool operator==(const Parameters&) const = default;
};

}  // namespace outboard
