// The parts of a tensor-core product that do not depend on which matrix instruction it uses.
#pragma once

#include "device/gpu/kernels/experts.cuh"
#include "device/gpu/kernels/lane_group.cuh"
#include "device/gpu/kernels/matmul_tiling.h"
#include "device/gpu/kernels/reduce.cuh"
#include "device/gpu/kernels/tensor_core.cuh"

namespace outboard::gpu {

static_assert(kStepColumns == kHalfColumns);
inline constexpr int kMmasPerStep = kStepColumns / 16;

/// One team's part of an item.
struct TeamWork {
  int tile;  ///< Numbers the team's strip and block of tokens, among all of the product.
  int first_token;
  int tokens;  ///< 0 in the items that sorted rows turn out not to need, which are the last.
  int expert;
  int split;
  int first_step;
  int end_step;
  int segment;
  int strip;    ///< Within the segment.
  bool active;  ///< Teams past a segment's last strip repeat it, and store nothing.
};

// Items that share weights are neighbours, so that they run together and meet in the cache. With
// experts, few do, and those that share activations are neighbours.
template <int kTokens>
OUTBOARD_DEVICE TeamWork team_work(const TiledProduct& product, int item, int team,
                                   const Context& context) {
  TeamWork work{};
  const int unsplit = item / product.splits;
  work.tile = unsplit * product.teams + team;
  int strip_block;
  if (const SortedRows& sorted = product.activations.sorted) {
    const ExpertTile tile = tile_at(sorted, unsplit / product.strip_blocks, context);
    strip_block = unsplit % product.strip_blocks;
    work.first_token = tile.first;
    work.tokens = tile.rows;
    work.expert = tile.expert;
  } else {
    strip_block = unsplit / product.token_blocks;
    work.first_token = unsplit % product.token_blocks * kTokens;
    work.tokens = min(kTokens, product.activations.tokens - work.first_token);
  }
  work.split = item % product.splits;
  work.first_step = work.split * product.activations.steps / product.splits;
  work.end_step = (work.split + 1) * product.activations.steps / product.splits;
  const int strip = strip_block * product.teams + team;
  while (strip >= product.first_strips[work.segment + 1]) ++work.segment;
  const int strips = divide_up(product.segments[work.segment].rows, kTileRows);
  work.strip = min(strip - product.first_strips[work.segment], strips - 1);
  work.active = strip - product.first_strips[work.segment] < strips;
  return work;
}

/// Where the runs of bytes that a team needs for its steps begin.
struct StripSource {
  const std::byte* tiles;
  int tile_bytes;
  int half_bytes;

  OUTBOARD_DEVICE StripSource(const TiledProduct& product, const TeamWork& work)
      : tile_bytes(product.tile_bytes[work.segment]), half_bytes(product.half_bytes[work.segment]) {
    const MatmulSegment& segment = product.segments[work.segment];
    const int strip = max(work.expert, 0) * divide_up(segment.rows, kTileRows) + work.strip;
    tiles = segment.weights + int64_t{strip} * divide_up(product.activations.steps, 2) * tile_bytes;
  }

  OUTBOARD_DEVICE const std::byte* at(int step) const {
    return tiles + int64_t{step >> 1} * tile_bytes + (step & 1) * (tile_bytes - half_bytes);
  }
};

OUTBOARD_DEVICE const std::byte* staged_step(const TiledProduct& product, const TeamWork& work,
                                             int step, const Context& context) {
  const StagedActivations& staged = product.activations;
  return context.work + staged.values_offset +
         (int64_t{step} * staged.padded_tokens + work.first_token) * kTokenStepBytes;
}

/// A step's weights as first operands.
template <typename Format>
class StepWeights {
 public:
  OUTBOARD_DEVICE StepWeights(Type /*type*/, const std::byte* run, int step)
      : upper_(half_alone<Format>(run, step & 1), 0),
        lower_(half_alone<Format>(run, step & 1), 1) {}

  OUTBOARD_DEVICE void decode(int index, uint32_t (&operand)[4]) const {
    operand[0] = upper_.value_pair(2 * index);
    operand[1] = lower_.value_pair(2 * index);
    operand[2] = upper_.value_pair(2 * index + 1);
    operand[3] = lower_.value_pair(2 * index + 1);
  }

 private:
  LaneGroup<Format> upper_;
  LaneGroup<Format> lower_;
};

template <>
OUTBOARD_DEVICE StepWeights<OtherFormat>::StepWeights(Type type, const std::byte* run, int step) {
  // Rolled, to have one copy of the decoders.
#pragma unroll 1
  for (int lower = 0; lower < 2; ++lower) {
    upper_ = lower_;
    lower_.decode(type, run, step & 1, lower);
  }
}

/// A step's staged activations as the second operand of mma.
OUTBOARD_DEVICE auto staged_matrices(const std::byte* activations) {
  return [activations](int part, int octet, int row) {
    return activations + (octet * 8 + row) * 16 + part * 8 * kTokenStepBytes;
  };
}

template <int kTokens, typename Format>
OUTBOARD_DEVICE void multiply_step(const StepWeights<Format>& weights, const std::byte* activations,
                                   float (&sums)[kTokens / 8][4]) {
#pragma unroll
  for (int i = 0; i < kMmasPerStep; i += 2) {
    uint32_t operands[2][4];
    weights.decode(i, operands[0]);
    weights.decode(i + 1, operands[1]);
    mma(sums, operands, staged_matrices(activations + i * 256));
  }
}

/// True for the team that finishes its tile last, which leaves with all splits added in order.
template <int kTokens>
OUTBOARD_DEVICE bool gather_splits(const TiledProduct& product, const TeamWork& work,
                                   float (&sums)[kTokens / 8][4], const Context& context) {
  constexpr int kParts = kTokens / 8;
  auto* partial = reinterpret_cast<float4*>(context.work + product.partial_sums_offset) +
                  int64_t{work.tile} * product.splits * kParts * kTeamWidth + team_lane();
#pragma unroll
  for (int i = 0; i < kParts; ++i) {
    partial[(work.split * kParts + i) * kTeamWidth] = {sums[i][0], sums[i][1], sums[i][2],
                                                       sums[i][3]};
  }
  sync_team();
  const bool last = team_lane() == 0 && arrive_last(&context.counters[work.tile], product.splits);
  if (!from_first_lane(last)) return false;
  sync_team();
#pragma unroll
  for (int i = 0; i < kParts * 4; ++i) sums[i / 4][i % 4] = 0;
  constexpr int kSplitsAtOnce = kParts <= 2 ? 8 : 1;
#pragma unroll kSplitsAtOnce
  for (int split = 0; split < product.splits; ++split) {
#pragma unroll
    for (int i = 0; i < kParts; ++i) {
      const float4 part = load_from_peer(partial + (split * kParts + i) * kTeamWidth);
      sums[i][0] += part.x;
      sums[i][1] += part.y;
      sums[i][2] += part.z;
      sums[i][3] += part.w;
    }
  }
  return true;
}

template <int kTokens>
OUTBOARD_DEVICE void undo_row_factors(const StripSource& source, float (&sums)[kTokens / 8][4]) {
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const float factor = row_factor(half_of_tile<BrainHalfFormat>(source.tiles, 0).headers, lower);
    const float inverse = __uint_as_float(0x7f000000U - __float_as_uint(factor));
#pragma unroll
    for (int i = 0; i < kTokens / 4; ++i) sums[i / 2][2 * lower + i % 2] *= inverse;
  }
}

template <int kTokens>
OUTBOARD_DEVICE void store_sums(const TiledProduct& product, const TeamWork& work,
                                float (&sums)[kTokens / 8][4], const Context& context) {
  if (!work.active) return;
  if (product.splits > 1 && !gather_splits<kTokens>(product, work, sums, context)) return;
  const MatmulSegment& segment = product.segments[work.segment];
  const int first_row = work.strip * kTileRows + team_lane() / 4;
  const int own_token = team_lane() % 4 * 2;
  const int first_token = work.first_token + own_token;
  const int tokens_left = work.tokens - own_token;
  const int rows_left = segment.rows - first_row;
  // All loads come before the first store, or each would wait for the one before it. Lane l holds
  // the rows of the result for tokens l, l + 32 and so on.
  const SortedRows& sorted = product.activations.sorted;
  int targets[divide_up(kTokens, kTeamWidth)];
#pragma unroll
  for (int i = 0; i < divide_up(kTokens, kTeamWidth); ++i) {
    const int token = work.first_token + min(i * kTeamWidth + team_lane(), work.tokens - 1);
    targets[i] = sorted ? row_at_place(sorted, token, context) : token;
  }
  const float* scales =
      reinterpret_cast<const float*>(context.work + product.activations.scales_offset) +
      first_token;
#pragma unroll
  for (int i = 0; i < kTokens / 8; ++i) {
    const auto scale = work.expert < 0 ? float2{} : load<float2>(scales + i * 8);
#pragma unroll
    for (int j = 0; j < 4; ++j) sums[i][j] *= j % 2 == 0 ? scale.x : scale.y;
  }
  if (segment.type == Type::bf16) undo_row_factors<kTokens>(StripSource(product, work), sums);
#pragma unroll 1
  for (const MatmulSegment::Addend& addend : segment.addends) {
    if (addend.data == nullptr || work.expert < 0) break;
    const int64_t stride = addend.token_stride;
    const float* first =
        addend.data + work.expert * addend.expert_stride + first_token * stride + first_row;
#pragma unroll
    for (int i = 0; i < kTokens / 2; ++i) {
      const int token = i / 4 * 8 + i % 2;
      const int row = i % 4 / 2 * 8;
      if (token < tokens_left && row < rows_left) sums[i / 4][i % 4] += first[token * stride + row];
    }
  }
  float* output = segment.output != nullptr
                      ? segment.output
                      : reinterpret_cast<float*>(context.work + segment.work_offset);
  output += first_row;
#pragma unroll
  for (int i = 0; i < kTokens / 4; ++i) {
    const int token = i / 2 * 8 + i % 2;
    const int target = from_lane(targets[token / kTeamWidth], token % kTeamWidth + own_token);
    float* to = output + int64_t{target} * segment.rows;
    if (token < tokens_left && rows_left > 0) to[0] = sums[i / 2][i % 2];
    if (token < tokens_left && rows_left > 8) to[8] = sums[i / 2][2 + i % 2];
  }
}

}  // namespace outboard::gpu
