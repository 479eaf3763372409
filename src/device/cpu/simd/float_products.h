// FloatRoutines: the register tiles of float32 products and of attention.
#pragma once

#include "device/cpu/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace outboard::cpu::simd::OUTBOARD_SIMD {

/// Adds the sum of each vector's lanes to one of four floats, sharing the shuffles.
HWY_INLINE void add_lane_sums(const Floats (&vectors)[4], float* sums) {
  const hn::Repartition<uint64_t, FloatTag> pairs;
  const auto left =
      hn::BitCast(pairs, hn::Add(hn::InterleaveLower(kFloats, vectors[0], vectors[1]),
                                 hn::InterleaveUpper(kFloats, vectors[0], vectors[1])));
  const auto right =
      hn::BitCast(pairs, hn::Add(hn::InterleaveLower(kFloats, vectors[2], vectors[3]),
                                 hn::InterleaveUpper(kFloats, vectors[2], vectors[3])));
  HWY_ALIGN float quarters[kLanes];
  store_floats(hn::Add(hn::BitCast(kFloats, hn::InterleaveLower(pairs, left, right)),
                       hn::BitCast(kFloats, hn::InterleaveUpper(pairs, left, right))),
               quarters);
  const hn::FixedTag<float, 4> four;
  auto total = hn::LoadU(four, sums);
  OUTBOARD_UNROLL
  for (int i = 0; i < kLanes; i += 4) total = hn::Add(total, hn::Load(four, quarters + i));
  hn::StoreU(total, four, sums);
}

template <Type kType, int kRows, int kInputs>
HWY_INLINE void add_dot_tile(const std::byte* weights, int64_t stride, const std::byte* x,
                             int64_t x_stride, int64_t depth, float* sums, int64_t sums_stride) {
  Floats dots[kInputs][kRows];
  OUTBOARD_UNROLL
  for (int i = 0; i < kInputs * kRows; ++i) dots[i / kRows][i % kRows] = splat(0);
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
    OUTBOARD_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats weight = load_as_floats<kType>(weights + row * stride + k * float_bytes(kType));
      OUTBOARD_UNROLL
      for (int j = 0; j < kInputs; ++j) {
        const Floats input = load_as_floats<Type::f32>(x + j * x_stride + k * sizeof(float));
        dots[j][row] = hn::MulAdd(weight, input, dots[j][row]);
      }
    }
  }
  OUTBOARD_UNROLL
  for (int j = 0; j < kInputs; ++j) {
    if constexpr (kRows == 4) {
      add_lane_sums(dots[j], sums + j * sums_stride);
    } else {
      sums[j * sums_stride] += sum_of(dots[j][0]);
    }
  }
}

template <Type kType, int kRows>
HWY_INLINE void add_dot_rows(const std::byte* weights, int64_t stride, const Rows& x, int64_t depth,
                             float* sums, int64_t sums_stride) {
  int64_t j = 0;
  for (; j + 2 <= x.count; j += 2) {
    add_dot_tile<kType, kRows, 2>(weights, stride, x.data + j * x.stride, x.stride, depth,
                                  sums + j * sums_stride, sums_stride);
  }
  if (j == x.count) return;
  add_dot_tile<kType, kRows, 1>(weights, stride, x.data + j * x.stride, x.stride, depth,
                                sums + j * sums_stride, sums_stride);
}

template <Type kType>
void add_dots_of(const Rows& weights, const Rows& x, int64_t depth, float* sums,
                 int64_t sums_stride) {
  const int64_t stride = weights.stride;
  int64_t row = 0;
  for (; row + 4 <= weights.count; row += 4) {
    for (int i = 0; i < 4; ++i) prefetch_later_row(weights, row + i, depth * float_bytes(kType));
    add_dot_rows<kType, 4>(weights.data + row * stride, stride, x, depth, sums + row, sums_stride);
  }
  for (; row < weights.count; ++row) {
    add_dot_rows<kType, 1>(weights.data + row * stride, stride, x, depth, sums + row, sums_stride);
  }
  // The tiles leave out what does not fill a vector.
  const int64_t rest = depth % kLanes;
  const int64_t first = depth - rest;
  for (int64_t j = 0; rest > 0 && j < x.count; ++j) {
    const Floats input =
        load_partly<Type::f32>(x.data + j * x.stride + first * sizeof(float), rest);
    for (row = 0; row < weights.count; ++row) {
      const std::byte* tail = weights.data + row * stride + first * float_bytes(kType);
      sums[j * sums_stride + row] += sum_of(hn::Mul(load_partly<kType>(tail, rest), input));
    }
  }
}

inline void add_dots(const Rows& weights, const Rows& x, int64_t depth, float* sums,
                     int64_t sums_stride) {
  switch (weights.type) {
    case Type::f16: add_dots_of<Type::f16>(weights, x, depth, sums, sums_stride); break;
    case Type::bf16: add_dots_of<Type::bf16>(weights, x, depth, sums, sums_stride); break;
    default: add_dots_of<Type::f32>(weights, x, depth, sums, sums_stride);
  }
}

/// Takes kRows rows at a time from `first` on, and returns the first row left.
template <int kRows>
HWY_INLINE int64_t add_product_rows(const Scalars& left, int64_t first, const float* panel,
                                    int64_t panel_stride, float* sums, int64_t sums_stride) {
  for (; first + kRows <= left.rows; first += kRows) {
    Floats tile[kRows][2];
    OUTBOARD_UNROLL
    for (int i = 0; i < 2 * kRows; ++i) tile[i / 2][i % 2] = splat(0);
    const float* column = left.data + first * left.row_stride;
    for (int64_t k = 0; k < left.columns; ++k) {
      const Floats low = load_floats(panel + k * panel_stride);
      const Floats high = load_floats(panel + k * panel_stride + kLanes);
      OUTBOARD_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Floats factor = splat(column[k * left.column_stride + row * left.row_stride]);
        tile[row][0] = hn::MulAdd(factor, low, tile[row][0]);
        tile[row][1] = hn::MulAdd(factor, high, tile[row][1]);
      }
    }
    OUTBOARD_UNROLL
    for (int i = 0; i < 2 * kRows; ++i) {
      float* to = sums + (first + i / 2) * sums_stride + i % 2 * kLanes;
      store_floats(hn::Add(load_floats(to), tile[i / 2][i % 2]), to);
    }
  }
  return first;
}

inline void add_product(const Scalars& left, const float* panel, int64_t panel_stride, float* sums,
                        int64_t sums_stride) {
  constexpr int kMostRows = kHas32Registers ? 8 : 6;
  int64_t row = add_product_rows<kMostRows>(left, 0, panel, panel_stride, sums, sums_stride);
  row = add_product_rows<4>(left, row, panel, panel_stride, sums, sums_stride);
  row = add_product_rows<2>(left, row, panel, panel_stride, sums, sums_stride);
  add_product_rows<1>(left, row, panel, panel_stride, sums, sums_stride);
}

inline void weigh_columns(float* scores, int64_t cells, float* peaks, float* totals, float* sums,
                          int64_t sum_rows) {
  for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    const Floats before = load_floats(peaks + lane);
    Floats peak = before;
    for (int64_t cell = 0; cell < cells; ++cell) {
      peak = hn::Max(load_floats(scores + cell * kPanelWidth + lane), peak);
    }
    const Floats decay = exponential(hn::Sub(before, peak));
    Floats total = splat(0);
    for (int64_t cell = 0; cell < cells; ++cell) {
      float* score = scores + cell * kPanelWidth + lane;
      const Floats weight = exponential(hn::Sub(load_floats(score), peak));
      store_floats(weight, score);
      total = hn::Add(total, weight);
    }
    store_floats(peak, peaks + lane);
    store_floats(hn::MulAdd(load_floats(totals + lane), decay, total), totals + lane);
    for (int64_t row = 0; row < sum_rows; ++row) {
      float* sum = sums + row * kPanelWidth + lane;
      store_floats(hn::Mul(load_floats(sum), decay), sum);
    }
  }
}

inline void dot_columns(const float* left, const float* right, int64_t rows, int64_t columns,
                        float* to) {
  int64_t column = 0;
  for (; column + kLanes <= columns; column += kLanes) {
    Floats sum = splat(0);
    for (int64_t i = column; i < rows * columns; i += columns)
      sum = hn::MulAdd(load_floats(left + i), load_floats(right + i), sum);
    store_floats(sum, to + column);
  }
  for (; column < columns; ++column) {
    float sum = 0;
    for (int64_t i = column; i < rows * columns; i += columns) sum += left[i] * right[i];
    to[column] = sum;
  }
}

inline constexpr FloatRoutines kFloatRoutines = {add_dots, add_product, weigh_columns, dot_columns};

}  // namespace outboard::cpu::simd::OUTBOARD_SIMD
HWY_AFTER_NAMESPACE();
