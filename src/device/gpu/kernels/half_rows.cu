#include "device/gpu/kernels/elements.cuh"
#include "device/gpu/kernels/half_rows.h"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kTeams = kThreads / kTeamWidth;

struct Arguments {
  HalfRows rows;
  Tensor tensor;
};

// Both kernels have a team for each row.
__global__ void __launch_bounds__(kThreads)
    narrow_rows(OUTBOARD_ARGUMENTS Arguments passed, Context context) {
  const Arguments& args = in_place(passed);
  begin_kernel(context);
  const Tensor& x = args.tensor;
  const auto columns = static_cast<int>(x.columns());
  for (int64_t row = grid_thread() / kTeamWidth; row < x.rows();
       row += grid_threads() / kTeamWidth) {
    const std::byte* from = row_at(x, split_row(x.shape, static_cast<int>(row)));
    float largest = 0;
#pragma unroll 4
    for (int k = team_lane(); k < columns; k += kTeamWidth)
      largest = fmaxf(largest, fabsf(read(x, from, k)));
    largest = reduce_lanes<kTeamWidth>(largest, Max{});
    // A power of two, which rounds nothing, brings the largest to between 2^14 and 2^15.
    const int exponent = max(static_cast<int>(__float_as_uint(largest) >> 23) - 14, 1);
    const float inverse = __uint_as_float(static_cast<unsigned>(254 - exponent) << 23);
    std::byte* to = context.work + args.rows.values_offset + row * args.rows.layout.strides[1];
#pragma unroll 4
    for (int k = team_lane(); k < columns; k += kTeamWidth)
      reinterpret_cast<uint16_t*>(to)[k] = float_to_f16(read(x, from, k) * inverse);
    if (team_lane() == 0) {
      reinterpret_cast<unsigned*>(context.work + args.rows.scales_offset)[row] =
          static_cast<unsigned>(exponent) << 23;
    }
  }
}

__global__ void __launch_bounds__(kThreads)
    scale_rows(OUTBOARD_ARGUMENTS Arguments passed, Context context) {
  const Arguments& args = in_place(passed);
  begin_kernel(context);
  const Tensor& product = args.tensor;
  for (int64_t row = grid_thread() / kTeamWidth; row < product.rows();
       row += grid_threads() / kTeamWidth) {
    const float scale = reinterpret_cast<const float*>(context.work + args.rows.scales_offset)[row];
    const RowIndex at = split_row(product.shape, static_cast<int>(row));
    auto* values = reinterpret_cast<float*>(product.row(at.i1, at.i2, at.i3));
#pragma unroll 4
    for (int64_t n = team_lane(); n < product.columns(); n += kTeamWidth) values[n] *= scale;
  }
}

}  // namespace

HalfRows add_half_rows(Launches& launches, const Tensor& x) {
  Shape padded = x.shape;
  padded[0] = round_up<int64_t>(padded[0], 8);
  HalfRows rows{Layout::dense(Type::f16, padded)};
  rows.values_offset = launches.take_work(rows.layout.span_bytes());
  rows.scales_offset = launches.take_work(x.rows() * sizeof(float));
  rows.layout.shape = x.shape;
  launches.add("narrow_rows", narrow_rows, strided_geometry(x.rows(), kTeams, kThreads), {rows, x});
  return rows;
}

void add_row_scaling(Launches& launches, const HalfRows& rows, const Tensor& product) {
  launches.add("scale_rows", scale_rows, strided_geometry(product.rows(), kTeams, kThreads),
               {rows, product});
}

}  // namespace outboard::gpu
