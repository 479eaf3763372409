// A long row is cut into pieces, and further launches combine what the pieces gave.
#include "device/gpu/kernels/reductions.cuh"
#include "device/gpu/kernels/scans.h"
#include "device/shared/sort_key.h"

namespace outboard::gpu {
namespace {

using reductions::kPiece;
using reductions::kThreads;

Geometry group_geometry(int64_t items, int lanes) {
  return strided_geometry(items, kThreads / lanes, kThreads);
}

struct Accumulating {
  Stored from;
  Stored to;
  Stored totals;  // Of each piece; no columns if a row is one piece.
  int pieces;
};

// A block for each piece, and a few neighbouring elements for each thread.
__global__ void __launch_bounds__(kThreads)
    accumulate_pieces(OUTBOARD_ARGUMENTS Accumulating args, Context context) {
  constexpr int kEach = kPiece / kThreads;
  __shared__ float team_totals[kThreads / kTeamWidth];
  begin_kernel(context);
  const int row = static_cast<int>(blockIdx.x) / args.pieces;
  const int piece = static_cast<int>(blockIdx.x) % args.pieces;
  const int first = piece * kPiece + static_cast<int>(threadIdx.x) * kEach;
  const std::byte* x = args.from.row_in(context, row);
  float sums[kEach];
  float total = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (first + i < args.from.columns()) total += read(args.from, x, first + i);
    sums[i] = total;
  }
  float before = 0;
  if (piece > 0) {
    const std::byte* totals = args.totals.row_in(context, row);
    for (int i = threadIdx.x; i < piece; i += blockDim.x) before += read(args.totals, totals, i);
    before = reduce_block(before, Sum{}, 0.0F);
  }
#pragma unroll
  for (int distance = 1; distance < kTeamWidth; distance *= 2) {
    const float other = shuffle_xor(total, distance);
    if ((team_lane() & distance) != 0) before += other;
    total += other;
  }
  if (team_lane() == 0) team_totals[team_index()] = total;
  __syncthreads();
  for (int team = 0; team < team_index(); ++team) before += team_totals[team];
  std::byte* to = args.to.row_in(context, row);
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (first + i < args.from.columns()) write(args.to, to, first + i, before + sums[i]);
  }
}

struct Normalising {
  Stored from;
  Stored to;
  float epsilon;
};

// A team for each row: these are heads.
__global__ void __launch_bounds__(kThreads)
    l2_norm_rows(OUTBOARD_ARGUMENTS Normalising args, Context context) {
  begin_kernel(context);
  for_each_group(args.from.rows(), kTeamWidth, [&](int64_t row, bool /*real*/) {
    const std::byte* x = args.from.row_in(context, row);
    std::byte* to = args.to.row_in(context, row);
    const auto columns = static_cast<int>(args.from.columns());
    float squares = 0;
#pragma unroll 4
    for (int i = team_lane(); i < columns; i += kTeamWidth) {
      const float value = read(args.from, x, i);
      squares = fmaf(value, value, squares);
    }
    const float factor = 1 / fmaxf(sqrtf(reduce_lanes<kTeamWidth>(squares, Sum{})), args.epsilon);
    for (int i = team_lane(); i < columns; i += kTeamWidth)
      write(args.to, to, i, read(args.from, x, i) * factor);
  });
}

struct Solving {
  Tensor a;
  Tensor b;
  Tensor x;
};

// A team for each column, and a lane for every 32nd row, so that a lane reads only what it wrote.
__global__ void __launch_bounds__(kThreads)
    solve_columns(OUTBOARD_ARGUMENTS Solving args, Context context) {
  begin_kernel(context);
  const Shape& shape = args.x.shape;
  const auto rows = static_cast<int>(shape[1]);
  for_each_group(shape[0] * shape[2] * shape[3], kTeamWidth, [&](int64_t item, bool /*real*/) {
    const auto column = static_cast<int>(item % shape[0]);
    const RowIndex system =
        split_row({1, 1, shape[2], shape[3]}, static_cast<int>(item / shape[0]));
    const auto row_of = [&](const Tensor& tensor, int row) {
      return tensor.row(row, system.i2, system.i3);
    };
    for (int first = 0; first < rows; first += kTeamWidth) {
      const int row = min(first + team_lane(), rows - 1);
      const std::byte* a = row_of(args.a, row);
      float rest = read(args.b, row_of(args.b, row), column);
      for (int solved = 0; solved < first; solved += kTeamWidth) {
        const float own = read(args.x, row_of(args.x, solved + team_lane()), column);
#pragma unroll 8
        for (int lane = 0; lane < kTeamWidth; ++lane)
          rest -= read(args.a, a, solved + lane) * from_lane(own, lane);
      }
      const float diagonal = read(args.a, a, row);
      for (int lane = 0; lane < kTeamWidth; ++lane) {
        const float solution = from_lane(rest / diagonal, lane);
        if (first + lane < row) rest -= read(args.a, a, first + lane) * solution;
      }
      if (first + team_lane() < rows) write(args.x, row_of(args.x, row), column, rest / diagonal);
    }
  });
}

// Rows of sort keys in sorted runs. A run stands for `span` columns, of which it keeps the first
// `pitch` in order. One run for the whole row is the result, and holds columns in place of keys.
struct Runs {
  Stored keys;
  int columns;
  int64_t span;
  int count;
  int pitch;

  OUTBOARD_DEVICE int length_of(int run) const {
    return static_cast<int>(std::min<int64_t>(pitch, columns - run * span));
  }
  OUTBOARD_DEVICE void put(std::byte* row, int run, int place, uint64_t key) const {
    if (place >= length_of(run)) return;
    if (count == 1) {
      store(row + place * keys.strides[0], static_cast<uint32_t>(key));
    } else {
      store(row + (int64_t{run} * pitch + place) * sizeof key, key);
    }
  }
};

Runs make_runs(Launches& launches, const Layout& input, const Tensor& output, int64_t span) {
  Runs runs{{output},
            static_cast<int>(input.columns()),
            span,
            static_cast<int>(divide_up(input.columns(), span)),
            static_cast<int>(std::min(span, output.columns()))};
  if (runs.count > 1)
    runs.keys = take_work_tensor(launches, Type::i64,
                                 {int64_t{runs.count} * runs.pitch, input.rows(), 1, 1});
  return runs;
}

struct Sorting {
  Stored from;
  Runs to;
  Order order;
  int lanes = 0;  // For first_of_pieces.
};

// A bitonic network in each block, with a thread for every two keys.
__global__ void __launch_bounds__(kPiece / 2)
    sort_pieces(OUTBOARD_ARGUMENTS Sorting args, Context context) {
  __shared__ uint64_t keys[kPiece];
  begin_kernel(context);
  const int row = static_cast<int>(blockIdx.x) / args.to.count;
  const int run = static_cast<int>(blockIdx.x) % args.to.count;
  const auto span = static_cast<int>(args.to.span);
  const auto thread = static_cast<int>(threadIdx.x);
  const std::byte* x = args.from.row_in(context, row);
  for (const int place : {thread, thread + span / 2}) {
    const int column = run * span + place;
    keys[place] = column < args.to.columns
                      ? sort_key(args.order, read(args.from, x, column), column)
                      : UINT64_MAX;
  }
  for (int length = 2; length <= span; length *= 2) {
    for (int distance = length / 2; distance > 0; distance /= 2) {
      __syncthreads();
      const int low = 2 * thread - (thread & (distance - 1));
      const uint64_t left = keys[low];
      const uint64_t right = keys[low + distance];
      if ((left > right) == ((low & length) == 0)) {
        keys[low] = right;
        keys[low + distance] = left;
      }
    }
  }
  __syncthreads();
  std::byte* to = args.to.keys.row_in(context, row);
  for (const int place : {thread, thread + span / 2}) args.to.put(to, run, place, keys[place]);
}

// When only the first key is wanted, a group of lanes finds that of each run.
__global__ void __launch_bounds__(kThreads)
    first_of_pieces(OUTBOARD_ARGUMENTS Sorting args, Context context) {
  begin_kernel(context);
  const int lanes = args.lanes;
  for_each_group(args.from.rows() * args.to.count, lanes, [&](int64_t item, bool real) {
    const int64_t row = item / args.to.count;
    const auto run = static_cast<int>(item - row * args.to.count);
    const std::byte* x = args.from.row_in(context, row);
    const auto span = static_cast<int>(args.to.span);
    const int end = min((run + 1) * span, args.to.columns);
    uint64_t key = UINT64_MAX;
#pragma unroll 8
    for (int i = run * span + group_lane(lanes); i < end; i += lanes)
      key = std::min(key, sort_key(args.order, read(args.from, x, i), i));
    // Lanes exchange 32 bits at a time.
    const auto least = [](uint32_t left, uint32_t right) { return min(left, right); };
    const uint32_t rank = reduce_group(static_cast<uint32_t>(key >> 32), least, lanes);
    const uint32_t column =
        reduce_group(key >> 32 == rank ? static_cast<uint32_t>(key) : UINT32_MAX, least, lanes);
    if (real && group_lane(lanes) == 0)
      args.to.put(args.to.keys.row_in(context, row), run, 0, uint64_t{rank} << 32 | column);
  });
}

struct Merging {
  Runs from;
  Runs to;
  int lanes;  // Runs that become one.
};

// A key's place is the number of smaller keys in all the runs, and a lane searches each of them.
__global__ void __launch_bounds__(kThreads)
    merge_runs(OUTBOARD_ARGUMENTS Merging args, Context context) {
  begin_kernel(context);
  const Runs& from = args.from;
  for_each_group(from.keys.elements(), args.lanes, [&](int64_t item, bool real) {
    const int64_t row = item / from.keys.columns();
    const auto place = static_cast<uint32_t>(item - row * from.keys.columns());
    const auto run = static_cast<int>(place / from.pitch);
    const auto* keys = reinterpret_cast<const uint64_t*>(from.keys.row_in(context, row));
    const bool present = real && static_cast<int>(place % from.pitch) < from.length_of(run);
    const uint64_t key = present ? keys[place] : 0;
    const int searched = (run & -args.lanes) + group_lane(args.lanes);
    int smaller = 0;
    for (int end = present && searched < from.count ? from.length_of(searched) : 0;
         smaller < end;) {
      const int middle = smaller + (end - smaller) / 2;
      if (keys[int64_t{searched} * from.pitch + middle] < key) {
        smaller = middle + 1;
      } else {
        end = middle;
      }
    }
    smaller = reduce_group(smaller, Sum{}, args.lanes);
    if (present && group_lane(args.lanes) == 0)
      args.to.put(args.to.keys.row_in(context, row), run / args.lanes, smaller, key);
  });
}

}  // namespace

void add_reduction(Launches& launches, const Tensor& input, const Tensor& output,
                   Reduction reduction) {
  reductions::add_rows(launches, {input}, output, reduction);
}

void add_running_sum(Launches& launches, const Tensor& input, const Tensor& output) {
  Accumulating args{{input}, {output}, {}, static_cast<int>(divide_up(input.columns(), kPiece))};
  if (args.pieces > 1) args.totals = reductions::reduce_runs(launches, args.from, Reduction::sum);
  const int64_t threads = round_up(divide_up(input.columns(), kPiece / kThreads), kTeamWidth);
  launches.add("running_sum", accumulate_pieces,
               {input.rows() * args.pieces, static_cast<int>(std::min<int64_t>(threads, kThreads))},
               args);
}

void add_l2_norm(Launches& launches, const Tensor& input, const Tensor& output, float epsilon) {
  launches.add("l2_norm", l2_norm_rows, group_geometry(input.rows(), kTeamWidth),
               Normalising{{input}, {output}, epsilon});
}

void add_triangular_solve(Launches& launches, const Tensor& a, const Tensor& b, const Tensor& x) {
  launches.add("solve_triangular", solve_columns,
               group_geometry(x.elements() / x.shape[1], kTeamWidth), Solving{a, b, x});
}

void add_argsort(Launches& launches, const Tensor& input, const Tensor& output, Order order) {
  // To find the first of a few long rows, short runs keep more of the device busy.
  const bool few = output.columns() == 1 && input.columns() > kPiece && input.elements() <= 1 << 21;
  const auto span = static_cast<int>(std::bit_ceil<uint64_t>(
      std::clamp<int64_t>(input.columns(), 2 * kTeamWidth, few ? kPiece / 16 : kPiece)));
  Runs runs = make_runs(launches, input, output, span);
  if (output.columns() == 1) {
    const int lanes = reductions::lanes_for(input);
    launches.add("first", first_of_pieces, group_geometry(input.rows() * runs.count, lanes),
                 Sorting{{input}, runs, order, lanes});
  } else {
    launches.add("sort", sort_pieces, {input.rows() * runs.count, span / 2},
                 Sorting{{input}, runs, order});
  }
  while (runs.count > 1) {
    const int lanes = group_for(runs.count);
    const Runs merged = make_runs(launches, input, output, runs.span * lanes);
    launches.add("merge", merge_runs, group_geometry(runs.keys.elements(), lanes),
                 Merging{runs, merged, lanes});
    runs = merged;
  }
}

}  // namespace outboard::gpu
