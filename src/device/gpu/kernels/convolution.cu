// Chooses a convolution's kernel and packs its filters. Also the kernels that work in float32.
#include "device/gpu/kernels/convolution.cuh"
#include "device/gpu/kernels/elements.cuh"

namespace outboard::gpu {
namespace {

using Tile = ConvolutionTile;

OUTBOARD_DEVICE float filter_weight(const PackedConvolution& args, int filter, int tap,
                                    int64_t channel) {
  const Tensor& filters = args.filters;
  if (filter >= args.count || channel >= filters.columns()) return 0;
  const int width = args.axes[0].size;
  return read(filters, filters.row(tap % width, tap / width, filter), static_cast<int>(channel));
}

struct FilterPacking {
  PackedConvolution convolution;
  int64_t elements;
  int slab_filters;  // None for f32 [filter, channel, tap].
};

__global__ void __launch_bounds__(kMapThreads)
    pack_filters(OUTBOARD_ARGUMENTS FilterPacking packing, Context context) {
  begin_kernel(context);
  const PackedConvolution& args = packing.convolution;
  std::byte* packed = context.work + args.offset;
  const int64_t depth = args.filters.columns();
  for (int64_t index = grid_thread(); index < packing.elements; index += grid_threads()) {
    if (packing.slab_filters == 0) {
      const int64_t row = index / args.padded_count;
      store(packed + index * 4, filter_weight(args, static_cast<int>(index % args.padded_count),
                                              static_cast<int>(row / depth), row % depth));
      continue;
    }
    const int slab_elements = packing.slab_filters * Tile::kDepth;
    const int taps = args.axes[0].size * args.axes[1].size;
    const int64_t slab = index / slab_elements;
    const int64_t chunks = divide_up(depth, Tile::kDepth);
    const SlabElement at = SlabElement::at(static_cast<int>(index % slab_elements), Tile::kDepth);
    const int filter = static_cast<int>(slab / taps / chunks) * packing.slab_filters +
                       channel_of_column<4>(at.output);
    const int64_t channel = slab / taps % chunks * Tile::kDepth + channel_of_column<8>(at.depth);
    store(packed + index * 2,
          float_to_f16(filter_weight(args, filter, static_cast<int>(slab % taps), channel)));
  }
}

OUTBOARD_DEVICE int covered_by(const Window& window, int position, int tap) {
  return position * window.stride + tap * window.dilation - window.before;
}

constexpr int kRunPositions = 4;

OUTBOARD_PORTABLE int64_t runs_per_row(const Layout& output) {
  return divide_up(output.shape[1], kRunPositions);
}

// For x in dense rows of f32, and either one group or a wide x with a group for each channel. A
// thread has four filters at kRunPositions neighbours.
template <bool kDepthwise>
__global__ void __launch_bounds__(kMapThreads)
    convolve_runs(OUTBOARD_ARGUMENTS PackedConvolution args, Context context) {
  begin_kernel(context);
  const Shape& shape = args.output.shape;
  const Shape runs{args.padded_count / 4, runs_per_row(args.output), shape[2], shape[3]};
  const int depth = kDepthwise ? 1 : static_cast<int>(args.x.columns());
  const auto quads = static_cast<int>(runs[0]);
  for (int64_t item = grid_thread(); item < runs[0] * runs[1] * runs[2] * runs[3];
       item += grid_threads()) {
    const int64_t row = item / quads;
    const auto quad = static_cast<int>(item - row * quads);
    const RowIndex at = split_row(runs, static_cast<int>(row));
    const auto* weights = reinterpret_cast<const float4*>(context.work + args.offset) + quad;
    const int64_t step = args.axes[0].stride * args.x.strides[1];
    float4 sums[kRunPositions] = {};
    for (int tap_y = 0; tap_y < args.axes[1].size; ++tap_y) {
      const int y = covered_by(args.axes[1], at.i2, tap_y);
      const std::byte* line = args.x.row(0, y, at.i3) + (kDepthwise ? quad * 16 : 0);
      const auto width = static_cast<int>(lies_in(y, args.x.shape[2]) ? args.x.shape[1] : 0);
      for (int tap_x = 0; tap_x < args.axes[0].size; ++tap_x) {
        const int x = covered_by(args.axes[0], at.i1 * kRunPositions, tap_x);
        const std::byte* first = line + x * args.x.strides[1];
        bool inside[kRunPositions];
#pragma unroll
        for (unsigned i = 0; i < kRunPositions; ++i)
          inside[i] = static_cast<int>(i) < shape[1] - at.i1 * kRunPositions &&
                      lies_in(static_cast<int>(x + i * args.axes[0].stride), width);
#pragma unroll 3
        for (int channel = 0; channel < depth; ++channel, weights += quads) {
          const float4 w = *weights;
#pragma unroll
          for (int i = 0; i < kRunPositions; ++i) {
            const auto* source = reinterpret_cast<const float*>(first + i * step) + channel;
            float4 v = read_run(source, inside[i] ? 1 : 0, kDepthwise);
            if (!kDepthwise) v.y = v.z = v.w = v.x;
            sums[i] = float4{fmaf(v.x, w.x, sums[i].x), fmaf(v.y, w.y, sums[i].y),
                             fmaf(v.z, w.z, sums[i].z), fmaf(v.w, w.w, sums[i].w)};
          }
        }
      }
    }
    const auto place_of = [&](int i) {
      return RunPlace{{at.i1 * kRunPositions + i, at.i2, at.i3}, quad * 4};
    };
    args.finish<4>(sums, place_of, ExactGelu{});
  }
}

// For anything else: a thread for each element. One loop goes through taps and channels, so that
// several loads are in flight however few there are of either.
template <bool kFloats>
__global__ void __launch_bounds__(kMapThreads)
    convolve_elements(OUTBOARD_ARGUMENTS PackedConvolution args, Context context) {
  constexpr int kBatch = 9;
  begin_kernel(context);
  const Tensor& x = args.x;
  const auto depth = static_cast<int>(args.filters.columns());
  const int filters_per_group = args.count / (static_cast<int>(x.columns()) / depth);
  for (int64_t item = grid_thread(); item < args.output.rows() * args.count;
       item += grid_threads()) {
    const int64_t row = item / args.count;
    const auto filter = static_cast<int>(item - row * args.count);
    const RowIndex at = split_row(args.output.shape, static_cast<int>(row));
    const std::byte* group = x.row(0, 0, at.i3) + filter / filters_per_group * depth * x.strides[0];
    const float* weights = reinterpret_cast<const float*>(context.work + args.offset) + filter;
    float4 sum[1] = {};
    for (int channel = 0, tap_x = 0, tap_y = 0; tap_y < args.axes[1].size;) {
      float values[kBatch] = {};
      float factors[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i, weights += args.padded_count) {
        const int column = covered_by(args.axes[0], at.i1, tap_x);
        const int line = covered_by(args.axes[1], at.i2, tap_y);
        if (tap_y < args.axes[1].size && lies_in(column, x.shape[1]) && lies_in(line, x.shape[2])) {
          const std::byte* source = group + x.row_offset(column, line, 0);
          values[i] = kFloats ? load<float>(source + channel * 4) : read(x, source, channel);
          factors[i] = *weights;
        }
        channel = channel + 1 == depth ? 0 : channel + 1;
        tap_x += channel == 0 ? 1 : 0;
        tap_y += tap_x == args.axes[0].size ? 1 : 0;
        tap_x = tap_x == args.axes[0].size ? 0 : tap_x;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) sum[0].x = fmaf(values[i], factors[i], sum[0].x);
    }
    args.finish<1>(sum, [&](int) { return RunPlace{{at.i1, at.i2, at.i3}, filter}; }, ExactGelu{});
  }
}

bool has_float_rows(const Layout& x) { return x.type == Type::f32 && x.has_dense_rows(); }

// Sets where the packed filters lie.
void add_packing(Launches& launches, PackedConvolution& args, int slab_filters) {
  const Shape& shape = args.filters.shape;
  args.padded_count = round_up(args.count, std::max(slab_filters, 4));
  const int64_t depth = slab_filters == 0 ? shape[0] : round_up(shape[0], Tile::kDepth);
  const int64_t elements = depth * shape[1] * shape[2] * args.padded_count;
  args.offset = launches.take_work(elements * (slab_filters == 0 ? 4 : 2));
  launches.add("pack_filters", pack_filters, strided_geometry(elements, kMapThreads, kMapThreads),
               FilterPacking{args, elements, slab_filters});
}

void add_tiles(Launches& launches, PackedConvolution args) {
  const int filters = args.count > kFewFilters ? kManyFilters : kFewFilters;
  add_packing(launches, args, filters);
  ConvolutionKernel kernel = filters == kFewFilters ? convolve_tiles<kFewFilters, TeamProducts>
                                                    : convolve_tiles<kManyFilters, TeamProducts>;
  if constexpr (!kAmdLimits) {
    if (filters == kManyFilters && launches.capabilities().warpgroup_mma)
      kernel = hopper_convolution_kernel();
  }
  const Shape& shape = args.output.shape;
  const int64_t tiles =
      divide_up(shape[1], Tile::kWidth) * divide_up(shape[2], Tile::kHeight) * shape[3];
  launches.add("convolve_tiles", kernel,
               streaming({tiles * (args.padded_count / filters), kMapThreads,
                          Tile::kBytes + Tile::kRingDepth * filters * Tile::kDepth * 2}),
               args);
}

}  // namespace

bool is_tiled_convolution(const Layout& x, const Layout& filters,
                          const std::array<Window, 2>& axes) {
  const auto is_plain = [](const Window& window) {
    return window.size <= Tile::kMaxTaps && window.stride == 1 && window.dilation == 1;
  };
  return filters.type == Type::f16 && filters.columns() == x.columns() && has_float_rows(x) &&
         std::ranges::all_of(axes, is_plain);
}

void add_convolution(Launches& launches, const Convolution& convolution) {
  const auto is_aligned = [](const float* run) {
    return reinterpret_cast<uintptr_t>(run) % 16 == 0;
  };
  PackedConvolution args{convolution};
  args.count = static_cast<int>(args.filters.shape[3]);
  args.wide_input = has_float4_rows(args.x);
  args.wide_output = has_float4_rows(args.output) && args.strip_bytes % 16 == 0 &&
                     is_aligned(args.bias) && is_aligned(args.residual);
  if (is_tiled_convolution(args.x, args.filters, args.axes)) return add_tiles(launches, args);
  add_packing(launches, args, 0);
  const Layout& output = args.output;
  const bool one_group = has_float_rows(args.x) && args.filters.columns() == args.x.columns();
  if (one_group ||
      (args.wide_input && args.filters.columns() == 1 && args.count == args.x.columns())) {
    const int64_t runs = runs_per_row(output) * output.shape[2] * output.shape[3];
    launches.add(
        "convolve_runs", one_group ? convolve_runs<false> : convolve_runs<true>,
        streaming(strided_geometry(runs * (args.padded_count / 4), kMapThreads, kMapThreads)),
        args);
    return;
  }
  launches.add("convolve_elements",
               has_float_rows(args.x) ? convolve_elements<true> : convolve_elements<false>,
               streaming(strided_geometry(output.rows() * args.count, kMapThreads, kMapThreads)),
               args);
}

}  // namespace outboard::gpu
