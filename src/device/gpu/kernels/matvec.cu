// A block takes a few strips of 16 rows. Their tiles form one list, of which each team streams an
// equal run through a ring of its own in shared memory, so the main loop has no block-wide barrier.
// The rings fill before the previous kernel has finished: memory stays busy across the boundary.
//
// Every block quantises the activations for itself, to int8 with a scale for each 32. That is
// cheaper than a launch. The norm's factor is a scalar, so it is applied to the results.
#include "device/gpu/kernels/heads.cuh"
#include "device/gpu/kernels/matvec.h"
#include "device/gpu/kernels/packed_tile.cuh"
#include "device/gpu/kernels/reduce.cuh"

namespace outboard::gpu {
namespace {

constexpr int kTeams = 16;
constexpr int kThreads = kTeams * kTeamWidth;
// The last team streams nothing: it looks up addends, angles and addresses meanwhile.
constexpr int kMaxStreamingTeams = kTeams - 1;
constexpr int kMaxStrips = 16;

struct Strip {
  const std::byte* tiles;
  int tile_bytes;
  int first_row;
  int segment;
  Type type;
};

struct RowPlan {
  std::byte* address;  // Null if the row is not stored.
  float addend;
  Turn turn;
};

struct alignas(16) GroupScales {
  float scale;
  float sums[3];  // Of the values as quantised: the first 16, the last 16, all.
};

// The start of shared memory. RowPlans, GroupScales, activations and the rings follow.
struct alignas(16) Fixed {
  Strip strips[kMaxStrips];
  float squares[kTeams];
  // Team t's share of strip s is in slot s + t, which no other pair uses, as both only rise.
  float partial_sums[kMaxStrips + kTeams][kTileRows];
};

struct MatvecArguments {
  Matvec matvec;
  std::array<int, Matvec::kMaxSegments> tile_bytes;
  int tiles_per_strip;
  int units;  // Strips, or when gated, pairs of them.
  int teams;
  int stages;
  int slot_bytes;
  int prefetched_tiles;
  int scales_offset;
  int activations_offset;
  int rings_offset;
};

OUTBOARD_DEVICE Strip find_strip(const MatvecArguments& args, int index) {
  const Matvec& matvec = args.matvec;
  int segment = 0;
  if (matvec.gated) {
    segment = index % 2;
    index /= 2;
  } else {
    while (index >= divide_up(matvec.segments[segment].rows, kTileRows)) {
      index -= divide_up(matvec.segments[segment++].rows, kTileRows);
    }
  }
  const int bytes = args.tile_bytes[segment];
  return {matvec.segments[segment].weights + int64_t{index} * args.tiles_per_strip * bytes, bytes,
          index * kTileRows, segment, matvec.segments[segment].type};
}

// A place in a block's list of tiles.
struct Cursor {
  int strip;
  int tile;

  OUTBOARD_DEVICE void advance(int tiles_per_strip) {
    if (++tile < tiles_per_strip) return;
    tile = 0;
    ++strip;
  }
};

// Four neighbouring threads hold a group of 32, eight values each.
OUTBOARD_DEVICE void quantise_octet(const float (&values)[8], int octet, int octets,
                                    uint2* activations, GroupScales* scales) {
  uint32_t peak = 0;
#pragma unroll
  for (const float value : values) peak = max(peak, magnitude_bits(value));
  const float scale = __uint_as_float(reduce_lanes<4>(peak, Max{})) * (1.0F / 127);
  const float inverse = scale > 1e-37F ? __frcp_rn(scale) : 0;
  uint32_t quads[2];
#pragma unroll
  for (int quad = 0; quad < 2; ++quad) {
    // Adding 1.5 * 2^23 leaves the rounded integer in the low byte.
    const auto code = [&](int i) {
      return __float_as_uint(fmaf(values[4 * quad + i], inverse, 0x1.8p23F));
    };
    quads[quad] = __byte_perm(__byte_perm(code(0), code(1), 0x40),
                              __byte_perm(code(2), code(3), 0x40), 0x5410);
  }
  const int own =
      reduce_lanes<2>(dot4(quads[0], 0x01010101U, dot4(quads[1], 0x01010101U, 0)), Sum{});
  const int other = shuffle_xor(own, 2);
  if (octet >= octets) return;
  activations[octet] = {quads[0], quads[1]};
  if (octet % 4 == 0) {
    scales[octet / 4] = {scale,
                         {scale * static_cast<float>(own), scale * static_cast<float>(other),
                          scale * static_cast<float>(own + other)}};
  }
}

// Returns this thread's share of the input's sum of squares. kBatch loads are in flight at once.
template <int kBatch, bool kWeighted>
OUTBOARD_DEVICE float quantise_input(const MatvecArguments& args, uint2* activations,
                                     GroupScales* scales) {
  const int octets = args.tiles_per_strip * (kTileColumns / 8);
  const auto fetch = [&](const float* row, int octet, int part) {
    return octet * 8 < args.matvec.columns ? load<float4>(row + octet * 8 + part * 4) : float4{};
  };
  float squares = 0;
  for (int first = static_cast<int>(threadIdx.x); first - team_lane() < octets;
       first += kBatch * kThreads) {
    float4 inputs[kBatch][2];
    float4 weights[kBatch][2];
#pragma unroll
    for (int i = 0; i < 2 * kBatch; ++i) {
      inputs[i / 2][i % 2] = fetch(args.matvec.input, first + i / 2 * kThreads, i % 2);
      if (kWeighted)
        weights[i / 2][i % 2] = fetch(args.matvec.norm_weight, first + i / 2 * kThreads, i % 2);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first - team_lane() + i * kThreads >= octets) break;
      const auto element = [](const float4(&pair)[2], int j) {
        const float4& four = pair[j / 4];
        return j % 4 == 0 ? four.x : j % 4 == 1 ? four.y : j % 4 == 2 ? four.z : four.w;
      };
      float values[8];
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        values[j] = element(inputs[i], j);
        squares = fmaf(values[j], values[j], squares);
        if (kWeighted) values[j] *= element(weights[i], j);
      }
      quantise_octet(values, first + i * kThreads, octets, activations, scales);
    }
  }
  return squares;
}

template <typename Format>
OUTBOARD_DEVICE void multiply_tile(const std::byte* tile, const uint4* activations,
                                   const GroupScales* scales, float (&sums)[2]) {
  constexpr int kSpans = LaneGroup<Format>::kSpans;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int group = half * 4 + (team_lane() & 3);
    const uint4 front = activations[2 * group];
    const uint4 back = activations[2 * group + 1];
    const uint32_t quads[] = {front.x, front.y, front.z, front.w, back.x, back.y, back.z, back.w};
    const GroupScales x = scales[group];
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const LaneGroup<Format> weights(half_of_tile<Format>(tile, half), lower);
#pragma unroll
      for (int span = 0; span < kSpans; ++span) {
        int dot = 0;
#pragma unroll
        for (int quad = span * 8 / kSpans; quad < (span + 1) * 8 / kSpans; ++quad) {
          dot = dot4(weights.quad(quad), quads[quad], dot);
        }
        // The codes went in as they are; zero point and offset act on the activations' sum.
        const float x_sum = x.sums[kSpans == 1 ? 2 : span];
        float levels = static_cast<float>(dot) * x.scale;
        if (Format::kZeroPoint != 0) levels = fmaf(-Format::kZeroPoint, x_sum, levels);
        sums[lower] = fmaf(weights.affine(span).scale, levels, sums[lower]);
        if (Format::kHasOffset) sums[lower] = fmaf(weights.affine(span).offset, x_sum, sums[lower]);
      }
    }
  }
}

OUTBOARD_DEVICE RowPlan plan_row(const Matvec& matvec, const Strip& strip, int row,
                                 const Context& context) {
  const Matvec::Segment& segment = matvec.segments[strip.segment];
  RowPlan plan{};
  if (row >= segment.rows) return plan;
  if (segment.addends[0] != nullptr) plan.addend = segment.addends[0][row];
  if (segment.addends[1] != nullptr) plan.addend += segment.addends[1][row];
  if (const Destination& to = segment.destination; to.ids) {
    plan.address = address_of(to, row, context);
  } else if (to.tensor) {
    plan.address = to.tensor.data + row * sizeof(float);
  }
  if (const Rotation& rotation = segment.rotation; rotation.positions != nullptr) {
    const auto head_size = static_cast<int>(rotation.shape[0]);
    const int pair = row % head_size / 2;
    if (turns(rotation, pair)) plan.turn = turn_of(rotation, 0, pair);
  }
  return plan;
}

__global__ void __launch_bounds__(kThreads, 2)
    matvec_kernel(OUTBOARD_ARGUMENTS MatvecArguments args, Context context) {
  release_next_kernel();
  const Matvec& matvec = args.matvec;
  std::byte* shared = dynamic_shared_memory();
  Fixed& fixed = *reinterpret_cast<Fixed*>(shared);
  auto* plans = reinterpret_cast<RowPlan*>(shared + sizeof(Fixed));
  auto* scales = reinterpret_cast<GroupScales*>(shared + args.scales_offset);
  auto* activations = reinterpret_cast<uint4*>(shared + args.activations_offset);
  const int thread = static_cast<int>(threadIdx.x);
  const int team = team_index();
  const int lane = team_lane();

  const auto first_strip_of = [&](int64_t block) {
    return static_cast<int>(block * args.units / gridDim.x) * (matvec.gated ? 2 : 1);
  };
  const int first_strip = first_strip_of(blockIdx.x);
  const int strips = first_strip_of(blockIdx.x + 1) - first_strip;
  if (thread < strips) fixed.strips[thread] = find_strip(args, first_strip + thread);
  __syncthreads();

  const int tiles = strips * args.tiles_per_strip;
  const int teams = min(args.teams, tiles);
  const int begin = team < teams ? team * tiles / teams : 0;
  const int count = team < teams ? (team + 1) * tiles / teams - begin : 0;
  std::byte* ring = shared + args.rings_offset + team * args.stages * args.slot_bytes;
  Cursor used{begin / args.tiles_per_strip, begin % args.tiles_per_strip};
  Cursor fetched = used;
  const auto fetch = [&](int index, int stage) {
    if (index < count) {
      const Strip& strip = fixed.strips[fetched.strip];
      const std::byte* from = strip.tiles + fetched.tile * strip.tile_bytes;
      const int bytes = strip.tile_bytes;
      for (int at = lane * 16; at < bytes; at += kTeamWidth * 16) {
        copy_async_once(ring + stage * args.slot_bytes + at, from + at);
      }
      fetched.advance(args.tiles_per_strip);
    }
    commit_copies();
  };
  for (int stage = 0; stage < args.stages; ++stage) fetch(stage, stage);
  if (const int ahead = args.stages + lane; lane < args.prefetched_tiles && ahead < count) {
    const Strip& strip = fixed.strips[(begin + ahead) / args.tiles_per_strip];
    prefetch_to_l2(strip.tiles + (begin + ahead) % args.tiles_per_strip * strip.tile_bytes,
                   strip.tile_bytes);
  }
  if (matvec.norm_weight != nullptr && blockIdx.x == 0 && thread == kThreads - 1) {
    prefetch_to_l2(matvec.norm_weight, matvec.columns * static_cast<int>(sizeof(float)));
  }
  await_inputs(context);

  auto* octets = reinterpret_cast<uint2*>(activations);
  const float squares = matvec.norm_weight != nullptr
                            ? quantise_input<2, true>(args, octets, scales)
                            : quantise_input<4, false>(args, octets, scales);
  if (matvec.normalised) {
    const float of_team = reduce_lanes<kTeamWidth>(squares, Sum{});
    if (lane == 0) fixed.squares[team] = of_team;
  }
  __syncthreads();

  float sums[2] = {};
  for (int index = 0, stage = 0; index < count; ++index) {
    wait_for_copies(args.stages - 1);
    sync_team();
    visit_packed_quantised(fixed.strips[used.strip].type, [&]<typename Format>(Format) {
      multiply_tile<Format>(ring + stage * args.slot_bytes,
                            activations + used.tile * (kTileColumns / 16),
                            scales + used.tile * (kTileColumns / kGroupColumns), sums);
    });
    sync_team();
    fetch(index + args.stages, stage);
    stage = stage + 1 == args.stages ? 0 : stage + 1;
    if (used.tile + 1 == args.tiles_per_strip || index + 1 == count) {
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        const float sum = reduce_lanes<4>(sums[lower], Sum{});
        if (lane % 4 == 0) fixed.partial_sums[used.strip + team][lane / 4 + 8 * lower] = sum;
        sums[lower] = 0;
      }
    }
    used.advance(args.tiles_per_strip);
  }
  // Teams with nothing to stream share out the rows' plans.
  for (int row = thread - teams * kTeamWidth; row >= 0 && row < strips * kTileRows;
       row += kThreads - teams * kTeamWidth) {
    const Strip& strip = fixed.strips[row / kTileRows];
    plans[row] = plan_row(matvec, strip, strip.first_row + row % kTileRows, context);
  }
  const int strip = min(thread / kTileRows, strips - 1);
  const auto team_of = [&](int tile) { return ((tile + 1) * teams - 1) / tiles; };
  const int first_team = team_of(strip * args.tiles_per_strip);
  const int last_team = team_of((strip + 1) * args.tiles_per_strip - 1);
  __syncthreads();

  if (team * kTeamWidth >= strips * kTileRows) return;
  const RowPlan plan = plans[strip * kTileRows + thread % kTileRows];
  float value = 0;
  for (int part = first_team; part <= last_team; ++part)
    value += fixed.partial_sums[strip + part][thread % kTileRows];
  if (matvec.normalised) {
    const float total = reduce_lanes<kTeams>(fixed.squares[lane % kTeams], Sum{});
    value *= rsqrtf(total / static_cast<float>(matvec.columns) + matvec.epsilon);
  }
  value += plan.addend;
  const float partner = shuffle_xor(value, matvec.gated ? kTileRows : 1);
  if (matvec.gated) {
    value = evaluate(matvec.function, value) * partner;
  } else if (plan.turn.sine != 0 || plan.turn.cosine != 1) {
    value = value * plan.turn.cosine + (lane % 2 == 0 ? -partner : partner) * plan.turn.sine;
  }
  if (thread < strips * kTileRows && plan.address != nullptr) {
    store_float(matvec.segments[fixed.strips[strip].segment].destination.tensor.type, plan.address,
                value);
  }
}

}  // namespace

void add_matvec(Launches& launches, const Matvec& matvec) {
  const Capabilities& device = launches.capabilities();
  MatvecArguments args{matvec};
  args.tiles_per_strip = divide_up(matvec.columns, kTileColumns);
  int strips = 0;
  for (int i = 0; i < matvec.segment_count; ++i) {
    args.tile_bytes[i] = packed_tile_bytes(matvec.segments[i].type);
    args.slot_bytes = std::max(args.slot_bytes, args.tile_bytes[i]);
    strips += divide_up(matvec.segments[i].rows, kTileRows);
  }
  const int strips_per_unit = matvec.gated ? 2 : 1;
  args.units = strips / strips_per_unit;
  const int least_blocks = divide_up(args.units, kMaxStrips / strips_per_unit);
  const int blocks = std::min(args.units, round_up(least_blocks, device.multiprocessors));
  const int block_strips = divide_up(args.units, blocks) * strips_per_unit;

  const int columns = args.tiles_per_strip * kTileColumns;
  args.scales_offset = static_cast<int>(sizeof(Fixed) + block_strips * kTileRows * sizeof(RowPlan));
  args.activations_offset =
      args.scales_offset + static_cast<int>(columns / kGroupColumns * sizeof(GroupScales));
  args.rings_offset = round_up(args.activations_offset + columns, 128);

  // Half of shared memory leaves room for the next kernel to start filling its own rings.
  int budget = device.dependent_launch ? device.half_shared_bytes() : device.block_shared_bytes;
  budget = std::min(budget, tune("T_MV_KB", 1000) * 1024);
  const int slots =
      std::min((budget - args.rings_offset) / args.slot_bytes, kMaxStreamingTeams * 4);
  const int block_tiles = block_strips * args.tiles_per_strip;
  args.stages = std::max(2, (slots + kMaxStreamingTeams / 2) / kMaxStreamingTeams);
  args.stages = tune("T_MV_STAGES", args.stages);
  args.teams = std::clamp(slots / args.stages, 1, std::min(kMaxStreamingTeams, block_tiles));
  args.prefetched_tiles = device.dependent_launch ? tune("T_MV_PREFETCH", 0) : 0;
  launches.add("matvec", matvec_kernel,
               {blocks, kThreads, args.rings_offset + args.teams * args.stages * args.slot_bytes},
               args);
}

}  // namespace outboard::gpu
