// Norms and softmax at the speed of a copy: a row stays in registers from its one read to its one
// write. A short row has a group of lanes, and a longer one a block.
#pragma once

#include <optional>

#include "device/gpu/kernels/groups.cuh"
#include "device/gpu/kernels/quads.cuh"
#include "device/gpu/kernels/scoring.cuh"
#include "device/gpu/kernels/stored.h"

namespace outboard::gpu::stream {

inline constexpr int kRowQuads = 8;  // For each thread.
inline constexpr int kMostRowThreads = 1024;
inline constexpr int kShortRowThreads = 128;

/// Evenly spaced, or the same for every row of the result.
struct Rows {
  std::byte* data = nullptr;
  int64_t pitch = 0;
  Type type = Type::f32;
};

struct RowWork {
  enum class Kind : uint8_t { rms_norm, layer_norm, softmax };

  Kind kind;
  float constant;            ///< A norm's epsilon, or the scale of the scores.
  std::array<Rows, 4> rows;  ///< Input, weight, bias and output.
  uint32_t count;
  uint32_t quads;  ///< In a row.
  int lanes;       ///< For a row.

  Geometry geometry() const {
    const int threads = lanes > kTeamWidth ? lanes : kShortRowThreads;
    return {
        .blocks = divide_up<int64_t>(count, threads / lanes), .threads = threads, .streams = true};
  }
};

/// None unless every tensor suits, and the kernels for small rows of f32 would be slower.
inline std::optional<RowWork> row_work(RowWork::Kind kind, float constant,
                                       const std::array<Tensor, 4>& tensors) {
  const Tensor& input = tensors.front();
  const int64_t threads = divide_up(input.columns(), 4 * kRowQuads);
  const bool narrow = input.type != Type::f32 || tensors.back().type != Type::f32;
  if (input.columns() % 4 != 0 || threads > kMostRowThreads || !(narrow || is_large(input)))
    return std::nullopt;
  RowWork work{
      kind,
      constant,
      {},
      static_cast<uint32_t>(input.rows()),
      static_cast<uint32_t>(input.columns() / 4),
      threads > kTeamWidth ? static_cast<int>(round_up(threads, kTeamWidth)) : group_for(threads)};
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    if (!tensor) continue;
    const std::optional<int64_t> pitch = even_pitch(tensor);
    if (!pitch || !has_aligned_quads(tensor) || tensor.columns() != input.columns() ||
        (tensor.rows() > 1 && tensor.shape != input.shape)) {
      return std::nullopt;
    }
    work.rows[i] = {tensor.data, *pitch, tensor.type};
  }
  return work;
}

/// One thread's part of a row.
class KeptRow {
 public:
  OUTBOARD_DEVICE explicit KeptRow(const RowWork& work) : work_(work) {
    if (work.lanes > kTeamWidth) return;
    row_ = static_cast<uint32_t>(grid_thread() >> (31 - __clz(work.lanes)));
    lane_ = group_lane(work.lanes);
  }

  /// Threads past the end of a row, or of all rows, repeat the last.
  template <int kCount>
  OUTBOARD_DEVICE Quads<kCount> read(const Rows& rows, int first = 0) const {
    Quads<kCount> values;
    values.read(rows.type, rows.data + min(row_, work_.count - 1) * rows.pitch,
                [&](int i) { return min(quad(first + i), work_.quads - 1); });
    return values;
  }

  /// A half at a time, which is all that the registers have room for.
  template <typename Combine>
  OUTBOARD_DEVICE void combine(Quads<kRowQuads>& values, const Rows& rows,
                               Combine combination) const {
    constexpr int kHalf = kRowQuads / 2;
    if (rows.data == nullptr) return;
#pragma unroll
    for (int first = 0; first < kRowQuads; first += kHalf) {
      const Quads<kHalf> other = read<kHalf>(rows, first);
#pragma unroll
      for (int i = 0; i < 4 * kHalf; ++i)
        values.at[4 * first + i] = combination(values.at[4 * first + i], other.at[i]);
    }
  }

  OUTBOARD_DEVICE void write(const Rows& rows, const Quads<kRowQuads>& values) const {
    if (row_ >= work_.count) return;
    values.write(
        rows.type, rows.data + row_ * rows.pitch, [&](int i) { return quad(i); }, work_.quads);
  }

  template <typename Combine>
  OUTBOARD_DEVICE float reduce(const Quads<kRowQuads>& values, Combine combination,
                               float neutral) const {
    float result = neutral;
#pragma unroll
    for (int i = 0; i < kRowQuads; ++i) {
      if (quad(i) < work_.quads) result = combination(result, values.fold(i, combination));
    }
    return work_.lanes > kTeamWidth ? reduce_block(result, combination, neutral)
                                    : reduce_group(result, combination, work_.lanes);
  }

 private:
  OUTBOARD_DEVICE uint32_t quad(int i) const { return i * work_.lanes + lane_; }

  const RowWork& work_;
  uint32_t row_ = blockIdx.x;
  uint32_t lane_ = threadIdx.x;
};

OUTBOARD_DEVICE void run_rows(const RowWork& work) {
  const KeptRow row(work);
  Quads<kRowQuads> x = row.read<kRowQuads>(work.rows[0]);
  float factor = 1;
  if (work.kind == RowWork::Kind::softmax) {
    x.map([&](float value) { return value * work.constant; });
    const float peak = row.reduce(x, Max{}, -kInfinity);
    x.map([&](float score) { return relative_weight(score, peak); });
    factor = inverse_total(row.reduce(x, Sum{}, 0));
  } else {
    const auto columns = static_cast<float>(4 * work.quads);
    if (work.kind == RowWork::Kind::layer_norm) {
      const float mean = row.reduce(x, Sum{}, 0) / columns;
      x.map([&](float value) { return value - mean; });
    }
    Quads<kRowQuads> squares = x;
    squares.map([](float value) { return value * value; });
    factor = rsqrtf(row.reduce(squares, Sum{}, 0) / columns + work.constant);
  }
  x.map([&](float value) { return value * factor; });
  row.combine(x, work.rows[1], [](float a, float b) { return a * b; });
  row.combine(x, work.rows[2], Sum{});
  row.write(work.rows[3], x);
}

}  // namespace outboard::gpu::stream
