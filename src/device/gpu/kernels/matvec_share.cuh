// How the tiles of a matvec are dealt to its blocks and their teams.
#pragma once

#include "device/gpu/kernels/matvec_experts.cuh"

namespace outboard::gpu {

struct SegmentBlocks {
  int blocks;
  int strips;
  int tile_bytes;
  int teams;
};

struct MatvecArguments {
  std::array<SegmentBlocks, Matvec::kMaxSegments> segments;
  int tiles_per_strip;  // Of all slots.
  SmallDivisor slot_tiles;
  SmallDivisor slots;
  int jobs;
  int blocks_per_job;

  int scales_offset;
  int activations_offset;
  int rings_offset;
  Matvec matvec;
};

// A block's strips, and a team's run of their tiles. When gated, the gate's strips are followed by
// the same ones of the next segment.
struct Share {
  int job = 0;
  int segment = 0;
  int first_strip;
  int own_strips;  // In `segment`; 0 for a block that only holds its place.
  int strips;
  int teams;
  int begin;
  int end;
  const std::byte* tiles;
  int64_t gate_jump;
  int slot_start =
      0;  // With several slots: the first tile of the expert that this lane stands for.

  OUTBOARD_DEVICE explicit Share(const MatvecArguments& args) {
    int block = static_cast<int>(blockIdx.x);
    if (block >= args.blocks_per_job) {
      job = block / args.blocks_per_job;
      block -= job * args.blocks_per_job;
    }
    for (; segment + 1 < Matvec::kMaxSegments && block >= args.segments[segment].blocks;
         ++segment) {
      block -= args.segments[segment].blocks;
    }
    const SegmentBlocks& cut = args.segments[segment];
    own_strips = 0;
    if (job >= args.jobs) return;
    const int longer = cut.strips % cut.blocks;
    own_strips = cut.strips / cut.blocks + (block < longer ? 1 : 0);
    first_strip = cut.strips / cut.blocks * block + min(block, longer);
    strips = args.matvec.gated ? 2 * own_strips : own_strips;
    const int count = strips * args.tiles_per_strip;
    teams = min(cut.teams, count);
    begin = min(team_index(), teams) * count / teams;
    end = min(team_index() + 1, teams) * count / teams;
    const auto& segments = args.matvec.segments;
    const int64_t strip_bytes = int64_t{args.slot_tiles.divisor} * cut.tile_bytes;
    tiles = segments[segment].weights + first_strip * strip_bytes;
    gate_jump = args.matvec.gated
                    ? segments[1].weights - segments[0].weights - own_strips * strip_bytes
                    : 0;
  }

  // Rows without an expert multiply zeros by the first one. With one slot this is called once.
  OUTBOARD_DEVICE void aim(const MatvecArguments& args, int expert) {
    const SegmentBlocks& cut = args.segments[segment];
    slot_start = max(expert, 0) * cut.strips * args.slot_tiles.divisor;
    if (args.slots.divisor == 1) tiles += int64_t{slot_start} * cut.tile_bytes;
  }

  OUTBOARD_DEVICE const std::byte* tile(const MatvecArguments& args, int index,
                                        int tile_bytes) const {
    if (args.slots.divisor > 1) [[unlikely]] {
      const int run = args.slot_tiles.divide(index);
      const int strip = args.slots.divide(run);
      const int start = from_lane(slot_start, run - strip * args.slots.divisor);
      return tiles + int64_t{start + index - (run - strip) * args.slot_tiles.divisor} * tile_bytes;
    }
    return tiles + index * tile_bytes +
           (index >= own_strips * args.tiles_per_strip ? gate_jump : 0);
  }
};

}  // namespace outboard::gpu
