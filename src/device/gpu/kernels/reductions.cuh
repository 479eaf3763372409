// Sums and extremes of rows. A long row is cut into pieces, and further launches combine what the
// pieces gave, so the order of a sum depends on the layout and the card alone.
#pragma once

#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/groups.cuh"
#include "device/gpu/kernels/quads.cuh"
#include "device/gpu/kernels/stored.h"
#include "graph/scalar_math.h"

namespace outboard::gpu::reductions {

inline constexpr int kThreads = 256;
inline constexpr int kPiece = 2048;
inline constexpr int kQuadsInFlight = 8;
inline constexpr int kBlocksAcross = 3;  ///< On a multiprocessor at once.

/// Each piece of a row of `from` becomes an element of `to`.
struct Reducing {
  Stored from;
  Stored to;
  Reduction reduction;
  float divisor = 1;
  int lanes = 1;
  bool in_quads = false;

  /// Calls `visit(combine, neutral)`.
  template <typename Visitor>
  OUTBOARD_DEVICE void with_operation(const Visitor& visit) const {
    if (reduction <= Reduction::mean) return visit(Sum{}, 0.0F);
    // pick_extreme without its branches
    const float sign =
        reduction == Reduction::maximum || reduction == Reduction::maximum_or_nan ? 1 : -1;
    const bool keeps_nan = reduction >= Reduction::maximum_or_nan;
    visit([=](float a, float b) { return sign * a > sign * b || isnan(keeps_nan ? a : b) ? a : b; },
          no_extreme(reduction));
  }
};

// A group of lanes for each run of kPiece columns.
static __global__ void __launch_bounds__(kThreads)
    reduce_along(OUTBOARD_ARGUMENTS Reducing passed, Context context) {
  const Reducing& args = in_place(passed);
  begin_kernel(context);
  for_each_group(args.to.elements(), args.lanes, [&](int64_t item, bool real) OUTBOARD_INLINED {
    const int64_t row = item / args.to.columns();
    const auto piece = static_cast<int>(item - row * args.to.columns());
    const std::byte* x = args.from.row_in(context, row);
    const int end = min((piece + 1) * kPiece, static_cast<int>(args.from.columns()));
    const int lane = group_lane(args.lanes);
    const int quads_end = args.in_quads ? end / 4 : piece * (kPiece / 4);
    args.with_operation([&](auto combine, float result) OUTBOARD_INLINED {
      for (int first = piece * (kPiece / 4) + lane; first < quads_end;
           first += kQuadsInFlight * args.lanes) {
        Quads<kQuadsInFlight> values;
        values.read(args.from.type, x,
                    [&](int i) { return min(first + i * args.lanes, quads_end - 1); });
#pragma unroll
        for (int i = 0; i < kQuadsInFlight; ++i) {
          if (first + i * args.lanes < quads_end) result = combine(result, values.fold(i, combine));
        }
      }
#pragma unroll 4
      for (int i = 4 * quads_end + lane; i < end; i += args.lanes)
        result = combine(result, read(args.from, x, i));
      result = reduce_group(result, combine, args.lanes);
      if (real && lane == 0)
        write(args.to, args.to.row_in(context, row), piece, result / args.divisor);
    });
  });
}

// For rows that lie side by side. A thread has four of them, and a piece is every so many columns,
// so that neighbouring threads read neighbouring bytes however few the rows.
static __global__ void OUTBOARD_BOUNDS(kThreads, kBlocksAcross)
    reduce_across(OUTBOARD_ARGUMENTS Reducing passed, Context context) {
  const Reducing& args = in_place(passed);
  begin_kernel(context);
  const int64_t pieces = args.to.columns();
  const int64_t quads = args.to.shape[1] / 4;
  const int64_t pitch = args.from.strides[0] / quad_bytes(args.from.type);
  const int64_t columns = args.from.columns();
  for (int64_t item = grid_thread(); item < args.to.elements() / 4; item += grid_threads()) {
    const int64_t piece = item / quads % pieces;
    const int64_t row = 4 * (item / quads / pieces * quads + item % quads);
    const std::byte* x = args.from.row_in(context, row);
    args.with_operation([&](auto combine, float neutral) OUTBOARD_INLINED {
      float results[4] = {neutral, neutral, neutral, neutral};
      for (int64_t first = piece; first < columns; first += kQuadsInFlight * pieces) {
        Quads<kQuadsInFlight> values;
        const auto count = static_cast<int>(columns - first);
        const auto present = [&](int i) { return i * static_cast<int>(pieces) < count; };
        values.read(args.from.type, x,
                    [&](int i) { return (first + (present(i) ? i * pieces : 0)) * pitch; });
#pragma unroll
        for (int i = 0; i < 4 * kQuadsInFlight; ++i) {
          if (present(i / 4)) results[i % 4] = combine(results[i % 4], values.at[i]);
        }
      }
      std::byte* to = args.to.row_in(context, row);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        write(args.to, to + i * args.to.strides[1], static_cast<int>(piece),
              results[i] / args.divisor);
    });
  }
}

inline bool lies_across(const Stored& rows) {
  return rows.columns() > 1 && rows.shape[1] % 4 == 0 && has_aligned_quads(transposed(rows));
}

/// That share a row, when each reads single elements.
inline int lanes_for(const Layout& rows) {
  const bool side_by_side = rows.strides[1] < rows.strides[0] && rows.shape[1] >= kTeamWidth;
  return side_by_side ? 1 : group_for(rows.columns());
}

inline void add_along(Launches& launches, Reducing args) {
  const Stored& from = args.from;
  args.in_quads = has_aligned_quads(from) && from.columns() >= 4;
  if (args.in_quads) {
    // Enough lanes to read whole sectors, and past that, a full batch of loads for each.
    const int64_t quads = from.columns() / 4;
    args.lanes = group_for(std::max(quads / kQuadsInFlight, std::min<int64_t>(quads, 4)));
  } else {
    args.lanes = lanes_for(from);
  }
  launches.add("reduce", reduce_along,
               strided_geometry(args.to.elements(), kThreads / args.lanes, kThreads), args);
}

inline void add_across(Launches& launches, const Reducing& args) {
  launches.add("reduce_across", reduce_across,
               strided_geometry(args.to.elements() / 4, kThreads, kThreads), args);
}

/// Returns a result for each run of kPiece columns.
inline Stored reduce_runs(Launches& launches, const Stored& rows, Reduction reduction) {
  const Stored results =
      take_work_tensor(launches, Type::f32, {divide_up(rows.columns(), kPiece), rows.rows(), 1, 1});
  add_along(launches, {rows, results, reduction});
  return results;
}

inline void add_rows(Launches& launches, Stored rows, const Tensor& output, Reduction reduction) {
  const float divisor = reduction == Reduction::mean ? static_cast<float>(rows.columns()) : 1;
  if (!lies_across(rows)) {
    while (rows.columns() > kPiece) rows = reduce_runs(launches, rows, reduction);
    return add_along(launches, {rows, {output}, reduction, divisor});
  }
  // Pieces are as short as lets all blocks run at once.
  constexpr int64_t kShortestPiece = 4 * kQuadsInFlight;
  const int64_t threads =
      int64_t{kBlocksAcross} * kThreads * launches.capabilities().multiprocessors;
  while (true) {
    const int64_t pieces = std::max<int64_t>(4 * threads / rows.rows(), 1);
    const int64_t piece =
        std::clamp<int64_t>(divide_up(rows.columns(), pieces), kShortestPiece, kPiece);
    if (rows.columns() <= 2 * piece)
      return add_across(launches, {rows, {output}, reduction, divisor});
    const Stored results = transposed(take_work_tensor(
        launches, Type::f32,
        {rows.shape[1], divide_up(rows.columns(), piece), rows.shape[2], rows.shape[3]}));
    add_across(launches, {rows, results, reduction});
    rows = results;
  }
}

}  // namespace outboard::gpu::reductions
